// Tells which allocation function a stack called, so that a suppression such as leak:calloc can
// match. Stacks do not include that function, and noting it in malloc would cost time. So it is
// decoded from the call instruction, and only once a scan has found something.
//
// Invariant: a call that cannot be decoded, such as one through a pointer, has no function.
// Context:   under the dump's lock.
#pragma once

#include "recorder/ledger.h"

// The function that the call at `frame` goes to, or MEMPROF_CALLS_UNKNOWN.
enum memprof_allocation_function mp_function_called_at(uint64_t frame);

// Lists in the ledger the innermost calls of the stacks that have live blocks.
void mp_allocating_calls_list(struct mp_ledger *ledger);
