// Which processes of a run have had a ledger, and which have begun and owe a profile.
//
// While several may be running, the folder has a marker; see profile/inputs.h. It stays if the tool
// is killed, or finds no profile to list the debts in.
//
// Ownership: any thread.
#pragma once

#include "collect/recording.h"
#include "ledger/snapshot.h"
#include "protocol/pending_children.h"

#include <sys/types.h>

struct process_registry;

struct process_registry *registry_new(const struct recording *recording);
void registry_close(struct process_registry *registry);

// The process is missing unless it is admitted.
void registry_expect(struct process_registry *registry, pid_t id);

// With its id in the tool's PID namespace, and in its own.
void registry_admit(struct process_registry *registry, pid_t id, pid_t own_id);

// Before a profile is written into `folder`, which may have been made anew without the marker.
void registry_renew_marker(struct process_registry *registry, int folder);

// An image's last profile has been written. It is owed again if the file is gone when the run ends.
void registry_note_file(struct process_registry *registry, const char *name,
                        struct memprof_owed image);

// Strikes off the children that the process awaits and that have come. The last call takes over
// the rest.
void registry_update_pending(struct process_registry *registry, struct mp_ledger_header *header,
                             bool is_last);

// Returns false if another has claimed it.
bool registry_claim_identity(struct process_registry *registry, uint64_t identity);

// All zeros means that unknown processes may be missing. No later profile cancels that.
void registry_add_missing(struct process_registry *registry, struct memprof_owed missing);

// For the run's last profile. Call the second once that is written.
void registry_list_missing(struct process_registry *registry, struct mp_snapshot *snapshot);
void registry_forget_missing(struct process_registry *registry);
