// The process's side of protocol/collector.h: finds the collector, and gets a shared ledger from
// it. The requests for dumps and RSS polls are made through runtime/writer.h.
//
// Terms:     ledger: the memory in which a process records its figures (ledger/layout.h).
//            detour: a jump patched over the start of a function (protocol/detour_plan.h).
//            attached runtime: the one that `memprof attach` loads into a running process.
// Invariant: once the process has its ledger, the only system call that this code makes is futex.
//            It waits only for a collector that is running, and at most once for one that is
//            stopped.
// Context:   safe in a signal handler.
#pragma once

#include "protocol/collector.h"
#include "protocol/detour_plan.h"
#include "protocol/scan.h"

// Reads the collector's address from the environment. Call it first at start-up: if the process has
// more seccomp filters than the collector, any system call may be fatal, and it does not connect.
void mp_collector_find(void);

// Whether a profile with this prefix is one that the collector writes.
bool mp_collector_writes_to(const char *prefix);

// Connects to the collector, at start-up or in a forked child. Returns the first granule (mapped
// piece) of a shared ledger, or NULL. `prefix` is where the process would write, and `*infix`
// becomes the part of it after the collector's prefix.
void *mp_collector_fetch_ledger(const char *prefix, const char **infix);

// Returns the first granule of the ledger that `memprof attach` hands over, or NULL.
void *mp_collector_receive_ledger(void);

// Asks the collector to send a detour plan with the next ledger. The plan is stored in `*plan`. If
// the collector has no plan, `*plan` stays empty.
void mp_collector_want_plan(struct mp_detour_plan *plan);

// Whether the process has a ledger from a collector that still exists. This is for the attached
// runtime, which stops recording otherwise. Other code uses mp_writer().
bool mp_collector_is_running(void);

// Makes the process write its own profile from now on.
void mp_collector_leave(void);

// Has the collector do a leak scan, and waits for it. Returns false if it has gone or is stopped.
bool mp_collector_scan(struct mp_requests *requests, const struct mp_scan_call *call);

// Has the collector inspect the heap, and waits for it unless it has gone or is stopped.
void mp_collector_inspect(struct mp_inspection_requests *requests);

// Whether the collector, at a dump's RSS poll, has seen a seccomp filter that the runtime has no
// copy of. Any unusual system call may then be fatal.
bool mp_collector_suspects_filter(const struct mp_requests *requests);
