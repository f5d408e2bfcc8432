// Detects calls that contradict our records, such as a free of an unknown block. They show that we
// missed one of the allocator's functions. The profile is then marked, so that `memprof check` does
// not pass it.
//
// Terms:     detour: a jump patched over the start of a function (protocol/detour_plan.h).
// Invariant: the kinds of mismatch to report are chosen at start-up, and are only ever reduced.
// Ordering:  none. An exception is freed by the thread that threw it, or by one that has
//            synchronised with that thread.
// Context:   inside malloc and free.
#pragma once

#include "base/compiler.h"

// Only for a runtime that was loaded when the process started. `is_plain_glibc` says that the
// allocator never calls our malloc.
void mp_mismatches_start(bool is_plain_glibc);

// Call when the runtime switches to sampling, after which most blocks have no record.
void mp_mismatches_expect_unknown_blocks(void);

// Call when the program has freed or resized a block that has no record.
void mp_note_unknown_block(void);

// Call when the code at `caller` has freed a block without a record, through a built-in allocator.
void mp_note_unknown_detoured_block(uintptr_t caller);

// Call when a detoured operator new has thrown. The exception was allocated inside the allocator,
// so it has no record, and the program will free it.
void mp_note_unrecorded_exception(void);

// Call when the allocator has returned the address of a block that still has a record. `last_block`
// is the field of mp_thread.
void mp_note_reused_address(uintptr_t address, uintptr_t last_block);
