// Restricts an analysis to scopes (--scope), and groups its stacks by scope (--group scope).
//
// Either replaces the stacks' figures at the heap's peak by those at a scope's own peak. If several
// scopes match, the one with the largest peak gives them.
//
// In the grouping, a stack is in the group of the innermost scope that is wanted. An outer scope
// includes its inner ones, so its group gets a *copy* of each of their stacks.
//
// Invariant: a copy is on its site's list of stacks, but its own `site` is NONE. So the totals and
//            FOR_EACH_STACK count each block once, while the groups of nested scopes overlap.
#pragma once

#include "analysis/analysis.h"

#define NO_SCOPE "[no scope]"

// Prepares the profile, if the options ask for scopes. Call it before anything is sized by the
// stacks. Fails if the profile has no scope that is wanted.
bool open_scope_view(struct analysis *analysis, GError **error);
void scope_view_free(struct scope_view *view);

// Whether a stack passes --scope.
bool is_in_wanted_scope(const struct analysis *analysis, uint32_t stack);

// The number of the scope whose group has the stack, plus 1. 0 outside all scopes.
uint32_t scope_group_of(const struct analysis *analysis, uint32_t stack);

// The scope that a site stands for. NULL for NO_SCOPE, and in another grouping.
const struct named_scope *site_scope(const struct analysis *analysis, const struct site *site);

// Call once the other stacks are in their sites: adds the copies to theirs, and corrects the
// totals.
void add_outer_scopes(struct analysis *analysis);

// In the grouping by scope, each group has its own peak, so the stacks' peaks do not add up to the
// total. Returns the scope_shares that do, before the filters. NULL in another grouping.
const GArray *shares_of_total_peak(const struct analysis *analysis);

// Lists the sites that count a stack: its own, and in the grouping by scope those of its outer
// scopes. Returns how many there are. The stack must pass the filters.
size_t sites_of_stack(const struct analysis *analysis, uint32_t stack,
                      uint32_t sites[SCOPE_PATH_LIMIT]);

// Call after find_retention(): makes an outer scope's retained bytes include its inner scopes'.
void add_outer_retention(struct analysis *analysis);

// Whether add_outer_scopes() deals with this stack.
static inline bool is_scope_copy(const struct profile *profile, uint32_t stack) {
  const struct scope_path *path =
      scope_path_at(&profile->scopes, profile_stack(profile, stack)->scope_path);
  return path && path->is_copy;
}
