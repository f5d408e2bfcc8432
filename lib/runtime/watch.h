// What happens as time passes and the heap grows: the timeline, timed dumps, checkpoints
// and memory limits.
//
// There is no background thread; the program's own threads come here as they leave the recorder.
// Ordering: an exchange on each "due" word lets one thread act on it.
#pragma once

#include "base/compiler.h"

// At start-up and in a forked child.
void mp_watch_reset(void);

// `reasons` are MP_DUE_*.
void mp_watch(unsigned reasons, uint64_t now, uint64_t heap_size);

// Only the first of those things.
void mp_watch_timeline(uint64_t now, uint64_t heap_size);

// Larger allocations fail. It is 0 while the soft limit on resident size is passed.
MP_SHARED size_t mp_allocation_limit;

// The limit that the options set.
size_t mp_watch_largest_allocation(void);

// Looks at the resident size again, after an allocation was refused for it.
void mp_watch_resident_size(void);
