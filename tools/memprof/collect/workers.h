// The images that the tool holds, and the pool of threads that takes the steps of holding.h for
// them.
//
// Invariant: writing profiles, which can take seconds, never occupies all of WORKER_COUNT threads.
//            The images of one process id are written in their order, and the command's last image
//            after all others, so that it can list the missing ones.
// Ownership: any thread. The lock is never held during a step.
#pragma once

#include "collect/client.h"
#include "collect/listener.h"

enum { WORKER_COUNT = 3 };

struct workers *workers_new(const struct recording *recording, struct liveness_page *liveness_page,
                            struct process_registry *registry, pid_t command);

// Starts `count` more threads. Returns 0 or an errno value.
int workers_start(struct workers *self, size_t count);

size_t workers_client_count(struct workers *self);

// Sends the caller its ledger, and takes over the holding and the connection. Returns false, and
// takes nothing, if the caller is refused or no longer waits.
bool workers_add(struct workers *self, const struct client *client, const struct caller *caller);

// For a caller that has not got its ledger or plan. If that is because the tool was stopped, any
// number of processes have run unseen, and the run passes no gate.
void workers_note_unserved(struct workers *self, int connection);

void workers_note_end(struct workers *self, pid_t id);

// A profile_source.
GPtrArray *workers_refresh(struct workers *self);

// As collector_finish(), once nothing more is added. The peak counts only if one image was
// admitted.
GPtrArray *workers_finish(struct workers *self, int status, uint64_t peak_resident_size);
