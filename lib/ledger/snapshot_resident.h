// The part of a snapshot that is about resident memory. snapshot.h's invariants hold for it.
#pragma once

#include "ledger/snapshot.h"

#define MP_RESIDENT_STACK_WORKSPACE (sizeof(struct memprof_resident_stack) + sizeof(uint64_t))

size_t mp_count_resident_stacks(const struct mp_ledger_view *view, size_t ledger_size);

// `workspace` has room for the plan's number of them.
void mp_gather_resident(struct mp_snapshot *snapshot, const struct mp_snapshot_plan *plan,
                        void *workspace);

// Marks the highest picture if the run's peak resident size shows that the true peak was missed.
void mp_conclude_resident(struct mp_snapshot *snapshot);
