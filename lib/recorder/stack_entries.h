// Finds the row for a stack and a thread name, and makes it if there is none.
//
// A stack's hash stands for its frames: 81 bits of it, and more as the trees deepen. Two of two
// million stacks are taken for one in about 10^12 runs.
//
// Past the limit of stacks, a new one keeps only its innermost frames, and then none.
//
// Ordering: an entry is filled, then linked with a releasing exchange that readers acquire. A lost
//           race leaves one that nobody uses.
// Context:  runs inside malloc, with no lock.
#pragma once

#include "recorder/ledger.h"
#include "unwind/walk.h"

// The stack of the last row that a thread made, whose outer part the next often shares.
struct mp_last_chunks {
  size_t count;
  struct mp_known_chunk {
    uint64_t frames[MP_CHUNK_FRAMES], hash;
    mp_ref ref;
  } runs[MP_DEPTH_LIMIT / MP_CHUNK_FRAMES]; // The outermost comes first.
};

struct mp_entry_maker {
  struct mp_ledger *ledger;
  struct mp_ledger_stock stock;
  mp_ref totals;
  uint16_t thread_name;
  mp_ref pool;                 // Its book, or 0 for malloc's.
  struct mp_last_chunks *last; // May be NULL.
};

// Without memory, all of malloc's stacks share one row. Returns 0 while another thread is making
// that, and for a pool.
mp_ref mp_stack_entry_for(struct mp_entry_maker *maker, const struct mp_trace *trace,
                          size_t stack_limit);
