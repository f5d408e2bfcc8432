// Which processes of a run have had a ledger, and which have begun and owe a profile.
//
// While several may be running, the folder has a marker; see profile/inputs.h. It stays if the tool
// is killed, or finds no profile to list the debts in.
//
// Ownership: any thread.
#pragma once

#include "ledger/snapshot.h"
#include "live/recording.h"

#include <sys/types.h>

struct roll;

struct roll *roll_new(const struct recording *recording);
void roll_close(struct roll *roll);

// The process is missing unless it is admitted.
void roll_expect(struct roll *roll, pid_t id);

// With its id in the tool's PID namespace, and in its own.
void roll_admit(struct roll *roll, pid_t id, pid_t own_id);

// Before a profile is written into `folder`, which may have been made anew without the marker.
void roll_renew_marker(struct roll *roll, int folder);

// An image's last profile has been written. It is owed again if the file is gone when the run ends.
void roll_note_file(struct roll *roll, const char *name, struct memprof_owed image);

// Strikes off the children that the process awaits and that have come. The last call takes over
// the rest.
void roll_collect(struct roll *roll, struct mp_ledger_header *header, bool is_last);

// Returns false if another has claimed it.
bool roll_claim_identity(struct roll *roll, uint64_t identity);

// All zeros means that unknown processes may be missing. No later profile cancels that.
void roll_add_debt(struct roll *roll, struct memprof_owed owed);

// For the run's last profile. Call the second once that is written.
void roll_list_debts(struct roll *roll, struct mp_snapshot *snapshot);
void roll_forget_debts(struct roll *roll);
