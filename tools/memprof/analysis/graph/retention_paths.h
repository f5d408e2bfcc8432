// Retention paths: the chains of sites by which a root, such as a global or a thread's stack, keeps
// blocks reachable. They form a tree of steps, made by merging the retainers of each site.
//
// Terms:     site: the line of the user's code that allocates (analysis/analysis.h).
//            retainer: a root, or one stack's blocks, that points to blocks (profile/retainers.h).
// Invariant: a site appears on a path once. Where a site's blocks point to more of its blocks, as
//            in a list or a tree, those count in the earlier step. Blocks that different fields
//            hold are different steps.
#pragma once

#include "analysis/analysis.h"

struct retention_step {
  uint32_t parent;   // NONE for a root.
  uint32_t call;     // Names the site. For a root: the call that mapped it, or NONE.
  const char *root;  // For a root, the interned name of the global or thread. Else NULL.
  const char *field; // Through which the parent step holds the blocks. Interned, or NULL.
  const struct block_type *type; // NULL unless all its stacks have that type.
  enum memprof_holder_kind kind;
  uint32_t heaviest_child;
  uint64_t bytes, blocks, shared_blocks; // Of this step alone.
  uint64_t retained;
};

struct retention_paths {
  GArray *steps;
  uint32_t *step_of_retainer;              // By retainer: the step that counts its retained bytes.
  uint32_t *step_of_site;                  // By site: the step where it retains most, or NONE.
  uint64_t *retained_there;                // By site: the bytes that it retains at that step.
  const struct retention_step *last_shown; // The end of the path that a view printed last.
};
typedef struct retention_paths retention_paths;

struct retention_paths *retention_paths_new(const struct analysis *analysis);
void retention_paths_free(struct retention_paths *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(retention_paths, retention_paths_free)

// The path from the root to the site, as pointers to retention_step. It continues a few steps past
// the site, for as long as one step has a quarter of what the site retains there.
GPtrArray *retention_path_to(const struct retention_paths *self, const struct analysis *analysis,
                             const struct site *site);

static inline uint64_t retained_on_path(const struct retention_paths *self,
                                        const struct analysis *analysis, const struct site *site) {
  return self->retained_there[analysis->stack_roles[site->first_stack].site];
}
