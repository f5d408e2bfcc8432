// Decides when to look at the resident size, and has a picture taken if that is at a new height.
//
// The size falls only when memory is given back, so its peak lies just before a release or the end.
// Looks get a small share of the run's time. While that lasts, they come before any release that is
// worth telling. After it, only before a sixteenth of the size may go, and with rests in between.
//
// Ordering: a lock lets one thread look, and makes others that are about to release as much wait.
//           The sums that lead to a look are rough, and have no ordering.
// Context:  safe in a signal handler, inside the recorder or outside. Where the tool holds the
//           ledger, it looks, and the thread waits for that.
#pragma once

#include "base/compiler.h"

// Call before these bytes are given back, and before their extent is removed.
void mp_poll_rss_before_release(size_t size);

// `heap_size` may be rough. An allocator may give back what small blocks have left free.
void mp_poll_rss_as_heap_changes(uint64_t heap_size);

void mp_poll_rss_at_dump(void);

void mp_rss_polls_after_fork(void);
