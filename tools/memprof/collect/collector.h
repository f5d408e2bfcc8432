// The tool's side of protocol/collector.h: admits the command's processes, and gives each a ledger.
//
// It has a fixed number of threads, since they count against the program's RLIMIT_NPROC and
// pids.max: one for the socket (listener.h), and a few that serve the processes (workers.h).
//
// Invariant: a ledger's descriptor goes to one process only. The key that admits a process is in
//            the command's environment, which other users cannot read.
#pragma once

#include "collect/recording.h"
#include "support/failure.h"

#include <stdint.h>
#include <sys/types.h>

struct collector;

struct collector *collector_new(const struct recording *recording, GError **error);

// The value of MP_COLLECTOR_VARIABLE. Free it with g_free().
char *collector_address(const struct collector *collector);

// Once the command is running, with signals blocked. The caller forks no more. If too few threads
// can be started, processes write their own profiles.
void collector_start(struct collector *collector, pid_t command);

// A profile_source.
GPtrArray *collector_refresh(void *collector);

// Once it has been waited for. Writes what is left, and lets go of processes that outlive it.
// Returns a sentence for each thing that has failed.
GPtrArray *collector_finish(struct collector *collector, int status, uint64_t peak_resident_size);
