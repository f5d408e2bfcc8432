// The collector's list of clients, and the thread pool that runs the steps of client.h for them.
//
// Terms:     collector: the part of the tool that writes the profiles (protocol/collector.h).
//            client: a process, between two execs, that the collector serves (collect/client.h).
//            ledger: the memory in which a process records its figures (ledger/layout.h).
// Invariant: writing profiles, which can take seconds, never occupies all WORKER_COUNT threads. The
//            program images of one process id are written in order. The command's last image is
//            written after all others, so that its profile can list the missing processes,
//            unless the recording goes on without the command.
// Threads:   thread-safe. The lock is never held during a step.
#pragma once

#include "collect/client.h"
#include "collect/listener.h"

enum { WORKER_COUNT = 3 };

struct workers *workers_new(const struct recording *recording, struct liveness_page *liveness_page,
                            struct process_registry *registry, pid_t command);

// Starts `count` more threads. Returns 0 or an errno value.
int workers_start(struct workers *self, size_t count);

size_t workers_client_count(struct workers *self);

// Sends the caller its ledger, and takes ownership of the client and the connection. Returns false,
// and takes neither, if the caller is refused or no longer waits.
bool workers_add(struct workers *self, const struct client *client, const struct caller *caller);

// Call for a caller that has not got its ledger or plan. If it gave up because the collector was
// stopped, any number of processes may have run unseen, so `memprof check` will not pass the run.
void workers_note_unserved(struct workers *self, int connection);

// Has the client with this id checked soon, because its process has ended.
void workers_note_end(struct workers *self, pid_t id);

// Implements collector_ask_for_files().
void workers_ask_for_files(struct workers *self);

// Whether any client is running, or else whether a process that was started may still connect.
enum activity { ALL_HAVE_ENDED, SOME_ARE_EXPECTED, SOME_RUN };
enum activity workers_activity(struct workers *self);

// Implements collector_end_command().
void workers_end_command(struct workers *self, int status, uint64_t peak_resident_size);

// Ends the threads after their current steps. The clients stay, for workers_start().
void workers_pause(struct workers *self);

// Implements collector_refresh().
GPtrArray *workers_refresh(struct workers *self);

// Implements collector_finish(). Call it once no more clients can be added. The peak RSS is used
// only if the run had a single client.
GPtrArray *workers_finish(struct workers *self, int status, uint64_t peak_resident_size);
