// Zeroes stack memory that no call uses any more, where the leak scan would otherwise find stale
// pointers in it. Both functions do nothing unless a leak scan is wanted.
//
// Invariant: only memory below the calling thread's stack pointer is written.
#pragma once

// Zeroes the stack that the next few nested calls will use. Call it before a function that copies
// uninitialised local variables to static ones.
void mp_dead_stack_clear_top(void);

// Zeroes all that the calling thread has left on its stack. Call it as the thread ends. The scan
// cannot just skip such a stack, since a program that supplied the memory may use it again.
void mp_dead_stack_clear_all(void);
