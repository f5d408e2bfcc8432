// The process's side of protocol/collector.h.
//
// Invariant: once it has its ledger, it makes no system call for this but futex. It waits for the
//            tool only while that is running, and for a stopped one at most once.
// Context:   safe in a signal handler.
#pragma once

#include "protocol/collector.h"
#include "protocol/detour_plan.h"

// The first thing at start-up. A sandbox that was entered since the tool started may forbid
// anything.
void mp_collector_find(void);

// Whether a file with this prefix lies in the tool's folder.
bool mp_collector_writes_to(const char *prefix);

// At start-up and in a forked child. Returns the first granule of a ledger, or NULL. `prefix` is
// where the process would write, and `*infix` becomes what that has beyond the tool's.
void *mp_collector_fetch_ledger(const char *prefix, const char **infix);

// The same, in a process that the tool is attaching to.
void *mp_collector_receive_ledger(void);

// Before either. The plan stays as it is if the tool has none.
void mp_collector_want_plan(struct mp_detour_plan *plan);

bool mp_collector_is_running(void);

// From now on the process writes its profile itself.
void mp_collector_leave(void);

// After a look at a dump: whether there may be a seccomp filter that we have no copy of.
bool mp_collector_suspects_filter(const struct mp_requests *requests);
