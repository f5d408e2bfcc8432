// Watches sampled blocks for `--idle`. The kernel counts referenced pages only for each region of
// the memory map, so a block's pages are *marked* with MADV_RANDOM, which makes them a region of
// their own. For anonymous memory without swap, that advice has no other effect. The collector does
// the clearing and reading; see ledger/idle_layout.h.
//
// Terms:     ledger: the memory in which a process records its figures (ledger/layout.h).
// Invariant: a block is unmarked before the allocator gets it back. The page after a block's marked
//            pages holds some of that block, so the regions of two blocks never merge.
// Ownership: a watch belongs to the thread that is allocating or releasing its block. A forked
//            child inherits the marks, and removes them as it frees the blocks, but does not list
//            them.
// Context:   inside malloc, with no lock. A function that takes `self` runs between
//            mp_thread_enter() and mp_thread_leave().
#pragma once

#include "blocks/record.h"
#include "recorder/thread.h"

// Set at start-up, before there is a second thread or a detour.
MP_SHARED bool mp_watches_are_on;

// Turns watching on if the collector has asked for it, and the allocator allows it.
void mp_watches_start(bool is_allocator_supported);

// Tells a new ledger whether this process can watch blocks.
void mp_watches_announce(struct mp_ledger *ledger);

// The most blocks, and also the most mappings, that may be marked now.
uint32_t mp_watch_capacity(void);

// Returns the number of blocks that a sampled block stands for if it is watched, or 0 if it is not
// to be. As the watches run out, ever fewer blocks get one, and their weights rise to match.
uint64_t mp_watch_weight(size_t size, uint64_t weight, uint64_t interval, uint64_t random);

struct mp_watch_request {
  uint64_t weight;  // From mp_watch_weight().
  bool is_isolated; // The block begins a page, and no other block is in its last page or the next.
  // For an isolated block: its usable size, and the one that it would have had. Otherwise 0.
  uint32_t usable_size, usual_size;
};

// Watches a block that has just been recorded. One that is not isolated is watched by the pages
// that lie wholly inside it.
void mp_watch_add(struct mp_thread *self, uintptr_t address, const struct mp_live_block *block,
                  const struct mp_watch_request *request);

// Does nothing if the block is not watched.
void mp_watch_remove(struct mp_thread *self, uintptr_t address);

// Unmarks the blocks that have a page in the range, and has them count as not observed. It takes
// time in proportion to all the watches.
void mp_watches_give_up_in(struct mp_thread *self, struct mp_range range);

// Turns the allocator's usable size of a live block into the one that it would usually have.
size_t mp_watch_usual_size(uintptr_t address, size_t usable_size);

// Removes the marks of all blocks, on detaching. No other thread may be in this module.
void mp_watches_end(void);
