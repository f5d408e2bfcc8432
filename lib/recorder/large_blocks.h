// Gives each large block an extent (see extents.h), so that an RSS sample can count its resident
// pages. So does a sample of the smaller blocks, the probes of ledger/layout.h.
//
// Terms:     RSS sample: a breakdown of resident memory by its use (resident/rss_sample.h).
// Invariant: two live large blocks never begin in the same aligned range of MP_LARGE_BLOCK bytes.
//            So each such range has one permanent extent, which only the thread that allocates or
//            frees the block writes. The same holds for probes and MP_PROBE_SPACING.
// Context:   between mp_thread_enter() and mp_thread_leave(), with no lock.
#pragma once

#include "recorder/thread.h"

#define MP_LARGE_BLOCK (64 * MP_KIB) // The least size of a large block.

// Whether a block gets an extent. A block below a page is taken to be resident.
MP_INLINE bool mp_block_has_extent(struct mp_range block) {
  return MP_UNLIKELY(block.size >= MP_SMALLEST_PAGE_SIZE) &&
         (block.size >= MP_LARGE_BLOCK ||
          (mp_range_end(block) - 1) % MP_PROBE_SPACING < block.size);
}

// For such a block only. `weight` is the number of blocks that it stands for in a sampled run.
void mp_block_extent_add(struct mp_thread *self, struct mp_range block, uint32_t weight);
void mp_block_extent_remove(struct mp_thread *self, struct mp_range block);
