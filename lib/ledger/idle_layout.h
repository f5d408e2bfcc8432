// The part of a ledger (ledger/layout.h) that lists the watched blocks of `--idle`. The process
// writes it (recorder/watches.h), and the collector reads it (collect/client_idle.c).
//
// Terms:     watched block: a sampled block whose pages are a region of their own in the memory
// map. Ordering:  a watch's `serial` is a seqlock. It is odd while the watch is valid. The process
// stores
//            it with release after filling the watch, and before it changes anything else.
#pragma once

#include "ledger/layout.h"

// The most watched blocks. Each adds up to two regions, and the collector reads them all.
enum { MP_WATCH_LIMIT = 8192 };

// A range of the ledger that holds no data; see referenced_bits_clear() in the collector.
#define MP_FLUSH_AREA_SIZE (48 * MP_SMALLEST_PAGE_SIZE)

// The watched blocks of one stack entry that have been freed. Any thread adds to it atomically.
struct mp_watched_stack {
  mp_ref older, entry;
  uint64_t freed_blocks, freed_lifetime;
};

struct mp_watch {
  uint64_t serial;
  mp_ref older;
  mp_ref stack; // An mp_watched_stack.
  struct mp_range pages;
  uint64_t size; // The bytes of the block that the pages stand for.
  uint64_t weight, allocated_at;
  uint32_t is_whole;    // Any access counts for the whole block, and not only for its page.
  uint32_t is_given_up; // Its bits no longer tell its use. Any thread may set this at any time.
};
