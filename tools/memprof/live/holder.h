// The tool's side of ledger/holding.h: admits the command's processes, and holds each one's ledger
// on a thread of its own, so that none waits for another.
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

// Once the command is running, with signals blocked. The caller forks no more.
void holder_start(struct holder *holder, pid_t command);

// A profile_source.
GPtrArray *holder_refresh(void *holder);

// Once it has been waited for. Writes what is left, and lets go of processes that outlive it.
// Returns a sentence for each profile that could not be written.
GPtrArray *holder_finish(struct holder *holder, int status, uint64_t peak_resident_size);
