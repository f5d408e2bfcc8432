// Polls the RSS just before the process releases memory, so that its peak is not missed.
// resident/rss_schedule.h decides which releases get a poll.
//
// Terms:     recorder: the code that records each allocation and free (recorder/thread.h).
//            collector: the part of the tool that writes the profiles (protocol/collector.h).
//            extent: an address range whose use is recorded (recorder/extents.h).
//            RSS sample: a breakdown of resident memory by its use (resident/rss_sample.h).
// Ordering:  a lock lets one thread poll, and makes others that also want a poll wait before they
//            release their memory. The byte counts that lead to a poll are approximate and relaxed.
// Context:   safe in a signal handler, inside the recorder or outside. If the collector is the
//            writer, it does the poll while the calling thread waits.
#pragma once

#include "base/compiler.h"

// Call before `size` bytes are returned to the kernel, and before their extent is removed.
void mp_poll_rss_before_release(size_t size);

// Call as the heap grows or shrinks, since the allocator may return the memory of freed small
// blocks to the kernel. `heap_size` may be approximate.
void mp_poll_rss_as_heap_changes(uint64_t heap_size);

// Polls the RSS and takes an RSS sample, whatever the budget.
void mp_poll_rss_at_dump(void);

void mp_rss_polls_after_fork(void);
