// Which processes of a run have had a ledger, and which have begun and owe a profile.
//
// While several may be running, the folder has a marker; see profile/inputs.h. It stays if the tool
// is killed, or finds no profile to list the debts in.
//
// Ownership: any thread.
#pragma once

#include "ledger/snapshot.h"

#include <sys/types.h>

struct roll;

struct roll *roll_new(int folder, uint64_t run_id);
void roll_close(struct roll *roll);

// The process is missing unless it is admitted.
void roll_expect(struct roll *roll, pid_t id);
void roll_admit(struct roll *roll, pid_t id);

// Strikes off the children that the process awaits and that have come, and notes the id that it
// knows itself by. The last call takes over the rest.
void roll_collect(struct roll *roll, struct mp_ledger_header *header, bool is_last);

// Returns false if another has claimed it.
bool roll_claim_identity(struct roll *roll, uint64_t identity);

void roll_add_debt(struct roll *roll, struct memprof_owed owed);

// For the run's last profile. Call the second once that is written.
void roll_list_debts(struct roll *roll, struct mp_snapshot *snapshot);
void roll_forget_debts(struct roll *roll);
