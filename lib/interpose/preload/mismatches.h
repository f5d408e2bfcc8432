// Calls that contradict the records show that a function of the allocator was missed, whatever its
// name is and however it was reached. The profile is then marked so that no gate passes on it.
//
// Invariant: what is expected is set at start-up, and can only become less.
// Ordering:  none; an exception is released by the thread that threw it, or after a handover.
// Context:   inside malloc and free.
#pragma once

#include "base/compiler.h"

// For a runtime that was there from the start of the process. `is_plain_glibc` says that the
// allocator never passes a call on to our malloc.
void mp_mismatches_start(bool is_plain_glibc);

// The program releases or resizes a block that has no record.
void mp_note_unknown_block(void);

// The same, for a call to an allocator that is built in, from the code at `caller`.
void mp_note_unknown_detoured_block(uintptr_t caller);

// A diverted operator new has thrown. The exception is a block that was made inside the allocator,
// so it has no record, and the program will release it.
void mp_note_unrecorded_exception(void);

// The allocator has handed out the address of a block that still has a record. `last_block` is as
// in mp_thread.
void mp_note_reused_address(uintptr_t address, uintptr_t last_block);
