// The collector's record of which processes of a run have connected, and which are *missing*: they
// began and left no last profile. protocol/pending_children.h describes the whole scheme.
//
// Once two clients have connected, the registry puts a marker file into the output folder; see
// profile/inputs.h. The marker stays if the collector is killed, or if there are missing processes
// that no profile lists.
//
// Ownership: any thread.
#pragma once

#include "collect/recording.h"
#include "ledger/snapshot.h"
#include "protocol/pending_children.h"

#include <sys/types.h>

struct process_registry;

struct process_registry *registry_new(const struct recording *recording);

// Ends the run: removes the marker file, or leaves it if missing processes are still unlisted.
void registry_close(struct process_registry *registry);

// Notes a process that counts as missing unless it connects.
void registry_expect(struct process_registry *registry, pid_t id);

// Notes that a process has connected, by its ids in the collector's PID namespace and in its own.
void registry_admit(struct process_registry *registry, pid_t id, pid_t own_id);

// Call before writing a profile into `folder`, which the command may have recreated without the
// marker.
void registry_renew_marker(struct process_registry *registry, int folder);

// Notes a client's last profile. If the file is gone when the run ends, the process counts as
// missing.
void registry_note_file(struct process_registry *registry, const char *name,
                        struct memprof_owed image);

// Removes from the ledger's pending children each child that has connected. With `is_last`, the
// ledger is about to be closed, so the remaining children are copied into the registry.
void registry_update_pending(struct process_registry *registry, struct mp_ledger_header *header,
                             bool is_last);

// Reserves a profile identity. Returns false if another client has it.
bool registry_claim_identity(struct process_registry *registry, uint64_t identity);

// Notes a missing process, or MP_UNKNOWN_PROCESSES. No later profile cancels this.
void registry_add_missing(struct process_registry *registry, struct memprof_owed missing);

// Adds all missing processes to `snapshot`, which is for the run's last profile.
void registry_list_missing(struct process_registry *registry, struct mp_snapshot *snapshot);

// Call once that profile has been written, so that registry_close() can remove the marker.
void registry_forget_missing(struct process_registry *registry);
