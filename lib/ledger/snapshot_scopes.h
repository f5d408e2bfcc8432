// The scopes' part of a snapshot. For snapshot.c, whose invariants hold here too.
#pragma once

#include "ledger/snapshot.h"

// Fills in `plan->scopes`. Call it after planning the stack entries, so that it covers all of them.
void mp_plan_scopes(const struct mp_ledger_view *view, struct mp_snapshot_plan *plan);

// The bytes of workspace that the scopes take, a multiple of 8.
static inline size_t mp_scopes_workspace_size(const struct mp_snapshot_plan *plan) {
  return plan->scopes.records_size + plan->scopes.share_count * sizeof(struct memprof_scope_share);
}

// Copies the scopes, and their shares of the stack entries of malloc's heap, into `workspace`.
void mp_gather_scopes(struct mp_snapshot *snapshot, const struct mp_snapshot_plan *plan,
                      char *workspace);
