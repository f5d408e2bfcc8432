// The part of a snapshot that describes resident memory: the RSS samples, and the stacks that
// mapped or pinned pages. Only snapshot.c uses it, and the invariants in snapshot.h apply.
//
// Terms:     RSS sample: a breakdown of resident memory by its use (resident/rss_sample.h).
#pragma once

#include "ledger/snapshot.h"

#define MP_RESIDENT_STACK_WORKSPACE (sizeof(struct memprof_resident_stack) + sizeof(uint64_t))

// Returns the number of stacks that have mapped or pinned resident pages.
size_t mp_count_resident_stacks(const struct mp_ledger_view *view, size_t ledger_size);

// Copies the figures. `workspace` has MP_RESIDENT_STACK_WORKSPACE bytes for each stack in the plan.
void mp_gather_resident(struct mp_snapshot *snapshot, const struct mp_snapshot_plan *plan,
                        void *workspace);

// Flags the highest RSS sample as too low if the kernel's peak RSS is unknown, or is so much higher
// that the sample must have missed the true peak.
void mp_conclude_resident(struct mp_snapshot *snapshot);
