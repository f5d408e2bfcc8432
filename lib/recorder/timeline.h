// Heap size, resident size and the largest stacks over time.
//
// There is no background thread: a thread in the recorder takes a moment when one is due, or when
// the heap has changed a lot. The spacing grows with the run, and with the cost of a moment.
//
// Invariant: never more than MP_TIMELINE_CAPACITY moments. When they fill up, only the one with
//            the largest heap in each stretch of time is kept.
// Ordering:  a lock that is only ever tried keeps writers apart. A dump reads without it.
#pragma once

#include "common/compiler.h"

#include <memprof/extension_format.h>

enum { MP_TIMELINE_CAPACITY = 256 };

void mp_timeline_tick(uint64_t now);
void mp_timeline_note_size(uint64_t heap_size, uint64_t now);
void mp_timeline_clear(void);

// Writes the moments and one more for the present, and returns how many that is.
size_t mp_timeline_copy(struct memprof_moment moments[MP_TIMELINE_CAPACITY + 1], uint64_t now);
