// Dispatches the work that falls due as time passes and the heap changes: the timeline, RSS polls,
// timed dumps, checkpoints (resident/dump_schedule.h) and the checks of size limits.
//
// There is no background thread. The program's own threads call this as they leave the recorder.
//
// Terms:     recorder: the code that records each allocation and free (recorder/thread.h).
// Ordering:  a compare-and-swap on each deadline picks the one thread that acts on it.
#pragma once

#include "base/compiler.h"

// Sets the first deadlines. Call it at start-up and in a forked child.
void mp_periodic_reset(void);

// `reasons` is a set of MP_DUE_* bits, and `now` is in milliseconds.
void mp_periodic_work(unsigned reasons, uint64_t now, uint64_t heap_size);

// Adds a point to the timeline if one is due, and does none of the other work.
void mp_periodic_timeline(uint64_t now, uint64_t heap_size);
