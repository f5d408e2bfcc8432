// The tool's side of ledger/holding.h: admits the command's processes, and gives each a ledger.
//
// It has a fixed number of threads, since they count against the program's RLIMIT_NPROC and
// pids.max: one for the socket (listener.h), and a few that serve the processes (workers.h).
//
// Invariant: a ledger's descriptor goes to one process only. The key that admits a process is in
//            the command's environment, which other users cannot read.
#pragma once

#include "live/recording.h"
#include "support/failure.h"

#include <stdint.h>
#include <sys/types.h>

struct holder;

struct holder *holder_new(const struct recording *recording, GError **error);

// The value of MP_HOLDER_VARIABLE. Free it with g_free().
char *holder_address(const struct holder *holder);

// Once the command is running, with signals blocked. The caller forks no more. If too few threads
// can be started, processes write their own profiles.
void holder_start(struct holder *holder, pid_t command);

// A profile_source.
GPtrArray *holder_refresh(void *holder);

// Once it has been waited for. Writes what is left, and lets go of processes that outlive it.
// Returns a sentence for each thing that has failed.
GPtrArray *holder_finish(struct holder *holder, int status, uint64_t peak_resident_size);
