// Keeps the runtime's own memory from getting the process killed under a memory limit. It has the
// limit checked as the process grows (resident/limit_schedule.h). When told to give memory up, it
// switches to sampling if this runtime can, and lowers the limit on distinct stacks.
//
// Ordering:  one lock serialises the checks, so a thread that grows the heap during another's check
//            waits for the result.
// Context:   called outside the recorder, from inside malloc.
#pragma once

#include "base/compiler.h"

// Whether this process, or one that it was forked from, has switched to sampling.
MP_SHARED bool mp_has_switched_to_sampling;

// Call at start-up and in a forked child.
void mp_limit_checks_reset(void);

// Does what is due. `now` is in milliseconds.
void mp_limit_checks_work(uint64_t now, uint64_t heap_size);

// Call before the program maps anonymous memory for itself, and before it unmaps any range.
void mp_limit_checks_before_mapping(size_t size);
void mp_limit_checks_before_unmapping(size_t size);
