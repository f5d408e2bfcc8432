// Zeroes the uninitialised part of a new block. Recycled memory still has the pointers of the block
// that was freed there, and the leak scan would follow them and so miss leaks.
//
// Invariant: no page becomes resident, and no protected page is touched. Bytes that are all alike,
//            such as an allocator's junk fill, are left as they are.
// Context:   between mp_thread_enter() and mp_thread_leave(), before the program gets the block.
#pragma once

#include "recorder/thread.h"

// Whether mp_clear_stale() is to be called at all.
MP_SHARED bool mp_clears_stale;

// Turns clearing on. Call once, at start-up.
void mp_stale_pointers_start(void);

// Clears `size` bytes of a block that has been recorded under the stack entry `key`. A page or more
// needs system calls, so it is skipped for a stack that keeps allocating and freeing such blocks.
void mp_clear_stale(struct mp_thread *self, uint64_t key, char *start, size_t size);

// Clears the pages of any range that mincore() reports as resident. It needs no thread state.
void mp_clear_resident(char *start, size_t size);
