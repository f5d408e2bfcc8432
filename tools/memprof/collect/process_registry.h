// The collector's record of which processes of a run (a command and all that it starts) have
// connected, and which are *missing*: they began and left no final profile, the one written when a
// process exits or calls exec. protocol/pending_children.h describes the whole scheme.
//
// A *client* is one program image: a process between two execs. Once two clients have connected,
// the registry puts a marker file (profile/inputs.h) into the output folder, which tells readers
// that some of the run's profiles may be missing. A single client needs no marker, since there is
// no other profile to miss. The marker stays if the collector is killed, or if there are missing
// processes that no profile lists.
//
// Terms:     collector: the part of the tool that writes the profiles (protocol/collector.h).
//            ledger: the memory in which a process records its figures (ledger/layout.h).
// Threads:   thread-safe.
#pragma once

#include "collect/recording.h"
#include "ledger/snapshot.h"
#include "protocol/pending_children.h"

#include <sys/types.h>

struct process_registry;

struct process_registry *registry_new(const struct recording *recording);

// Ends the run: removes the marker file, or leaves it if missing processes are still unlisted.
void registry_close(struct process_registry *registry);

// Records a process that counts as missing unless it connects.
void registry_expect(struct process_registry *registry, pid_t id);

// Records that a process has connected, by its ids in the collector's PID namespace and in its own.
void registry_admit(struct process_registry *registry, pid_t id, pid_t own_id);

// Call before writing a profile into `folder`, which the command may have recreated without the
// marker.
void registry_renew_marker(struct process_registry *registry, int folder);

// Records that the file `name` has a client's final profile. `image` has the client's identity and
// process id. If the file is gone when the run ends, the process counts as missing.
void registry_note_file(struct process_registry *registry, const char *name,
                        struct memprof_owed image);

// Passes on the files noted since the last call, as an ended_source does.
void registry_take_files(struct process_registry *registry, GQueue *ended);

// Whether a process other than `command` has not connected yet, and still exists.
bool registry_expects_more(struct process_registry *registry, pid_t command);

// Removes from the ledger's pending children (those that its process has started) each child that
// has connected. With `is_last`, the ledger is about to be closed, so the remaining children are
// copied into the registry.
void registry_update_pending(struct process_registry *registry, struct mp_ledger_header *header,
                             bool is_last);

// Reserves an identity: the random number that marks all profiles of one client. Returns false if
// another client has it. Readers keep one profile per identity, so a duplicate would hide a client.
bool registry_claim_identity(struct process_registry *registry, uint64_t identity);

// Records a missing process. MP_UNKNOWN_PROCESSES stands for any number of them with unknown ids.
// No later profile cancels this.
void registry_add_missing(struct process_registry *registry, struct memprof_owed missing);

// Adds all missing processes to `snapshot`, from which the run's last file will be written.
void registry_list_missing(struct process_registry *registry, struct mp_snapshot *snapshot);

// Call once that file has been written, so that registry_close() can remove the marker.
void registry_forget_missing(struct process_registry *registry);
