// Gives each large block an extent, so that a picture can count its resident pages.
//
// Invariant: two large blocks never begin in the same aligned MP_LARGE_BLOCK bytes. So each such
//            stretch has one extent for good, which belongs to whoever holds the block.
// Context:   inside the recorder, with no lock.
#pragma once

#include "recorder/thread.h"

#define MP_LARGE_BLOCK (64 * MP_KIB) // The least size of one.

void mp_large_block_add(struct mp_thread *self, struct mp_range block);
void mp_large_block_remove(struct mp_thread *self, uintptr_t address);
