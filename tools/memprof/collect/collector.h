// The *collector* is the server inside `memprof run`. It gives each of the command's processes a
// shared ledger, and writes their profiles, even for a process that is killed. protocol/collector.h
// describes the protocol.
//
// It has a fixed number of threads, since they count against the program's RLIMIT_NPROC and
// pids.max: one for the socket (listener.h), and a few that serve the clients (workers.h).
//
// Terms:     ledger: the memory in which a process records its figures (ledger/layout.h).
//            client: a process, between two execs, that the collector serves (collect/client.h).
// Invariant: a ledger's descriptor goes to one process only. The key that admits a process is in
//            the command's environment, which other users cannot read.
#pragma once

#include "collect/recording.h"
#include "support/failure.h"

#include <stdint.h>
#include <sys/types.h>

struct collector;

// Opens the socket, and starts no thread yet. Returns NULL on failure.
struct collector *collector_new(const struct recording *recording, GError **error);

// The value of MP_COLLECTOR_VARIABLE. Free it with g_free().
char *collector_address(const struct collector *collector);

// Starts the threads. Call it with signals blocked, after the command has been forked. If too few
// threads can be started, processes write their own profiles.
void collector_start(struct collector *collector, pid_t command);

// Has the current profile of each client written, and returns the paths. This is a profile_source.
GPtrArray *collector_refresh(void *collector);

// Gives the last profiles that have been written since the call before. This is an ended_source.
void collector_take_ended(void *collector, GQueue *ended);

// As collector_refresh(), but returns at once.
void collector_ask_for_files(struct collector *collector);

// Waits up to this long for all processes to end, and returns whether they have. One that was
// started and has not connected yet gets a second to do so.
bool collector_await_idle(struct collector *collector, int milliseconds);

// Writes the last profile of the command, which has ended, while the recording goes on. The status
// given to collector_finish() or to another call of this function is then ignored.
void collector_end_command(struct collector *collector, int status, uint64_t peak_resident_size);

// Ends the threads, so that the tool can fork. Processes that need the collector wait meanwhile.
void collector_pause(struct collector *collector);

// Starts them again, in the same process or in its child, which then is the collector.
void collector_resume(struct collector *collector);

// Call after reaping the command, with its wait status and peak RSS. Writes the remaining profiles.
// Processes that are still running write their own from then on. Returns a message for each
// failure.
GPtrArray *collector_finish(struct collector *collector, int status, uint64_t peak_resident_size);
