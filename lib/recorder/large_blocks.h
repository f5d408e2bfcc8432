// Gives each large block an extent (see extents.h), so that an RSS sample can count its resident
// pages.
//
// Terms:     RSS sample: a breakdown of resident memory by its use (resident/rss_sample.h).
// Invariant: two live large blocks never begin in the same aligned range of MP_LARGE_BLOCK bytes.
//            So each such range has one permanent extent, which only the thread that allocates or
//            frees the block writes.
// Context:   between mp_thread_enter() and mp_thread_leave(), with no lock.
#pragma once

#include "recorder/thread.h"

#define MP_LARGE_BLOCK (64 * MP_KIB) // The least size of a large block.

void mp_large_block_add(struct mp_thread *self, struct mp_range block);
void mp_large_block_remove(struct mp_thread *self, uintptr_t address);
