// The ways from the roots to the reachable blocks, by site.
//
// Invariant: a site is on a way once. Blocks of a site that is already on it, as in a list or a
//            tree, count in that earlier step.
#pragma once

#include "analysis/analysis.h"

struct retention_step {
  uint32_t parent;  // NONE for a root.
  uint32_t call;    // That names the site. For a root: that made its mapping, or NONE.
  const char *root; // Its name, or the thread's. Interned, and NULL unless it is a root.
  enum memprof_holder_kind kind;
  uint32_t heaviest_child;
  uint64_t bytes, blocks, shared_blocks; // Its own.
  uint64_t retained;
};

struct retention_paths {
  GArray *steps;
  uint32_t *step_of_site;                  // Where most of what it retains is, or NONE.
  uint64_t *retained_there;                // By site.
  const struct retention_step *last_shown; // For a view.
};
typedef struct retention_paths retention_paths;

struct retention_paths *retention_paths_new(const struct analysis *analysis);
void retention_paths_free(struct retention_paths *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(retention_paths, retention_paths_free)

// Of retention_step pointers: from the root to the site, and on while most of the bytes go one way.
GPtrArray *retention_path_to(const struct retention_paths *self, const struct analysis *analysis,
                             const struct site *site);

static inline uint64_t retained_on_path(const struct retention_paths *self,
                                        const struct analysis *analysis, const struct site *site) {
  return self->retained_there[analysis->stack_roles[site->first_stack].site];
}
