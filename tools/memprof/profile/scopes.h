// The model's scopes (<memprof/scope.h>): the phases, tests or requests that a program has named.
//
// Where scopes are kept apart, a stack of the model has a *scope path*: the scopes that were open
// as its blocks were allocated, outermost first.
//
// Invariant: each name is stored once, with the sum of its uses in all inputs and the largest of
//            their peaks. A path has a name at most once, and comes after its outer path.
#pragma once

#include "support/failure.h"
#include "support/index.h"

#include <memprof/extension_format.h>

struct profile;

// The most scopes on a path. The runtime has 32 for the process and 32 for a thread.
enum { SCOPE_PATH_LIMIT = 64 };

// What one stack held at a scope's peak.
struct scope_share {
  uint32_t stack;
  uint64_t bytes, blocks;
};

struct named_scope {
  char *name;
  uint64_t count; // How often it was begun.
  uint64_t flags; // As in memprof_scope_record.
  uint64_t peak;
  GArray *shares; // Of scope_share. NULL unless scopes are kept apart and it has a peak.
};

struct scope_path {
  uint32_t outer;   // A path's number, or 0 for none.
  uint32_t scope;   // The innermost.
  uint32_t is_copy; // Only for the stacks that analysis/sites/scope_view.h adds.
};

struct scopes {
  GArray *list;  // Of named_scope.
  GArray *paths; // Of scope_path. Path 1 is the first.
  GHashTable *numbers_by_name;
  struct index path_index;
  bool has_own_peaks; // The stacks' figures at the peak are those of scopes, and not the heap's.
  bool has_frames;    // See profile_add_scope_frames().
};

struct scopes scopes_new(void);
void scopes_clear(struct scopes *scopes);

// Returns the number of the scope with this name, or of the path, adding it if it is new.
uint32_t scopes_add_name(struct scopes *scopes, const char *name);
uint32_t scopes_add_path(struct scopes *scopes, struct scope_path path);

static inline struct named_scope *scope_at(const struct scopes *scopes, size_t number) {
  return &g_array_index(scopes->list, struct named_scope, number);
}

// NULL for 0.
static inline const struct scope_path *scope_path_at(const struct scopes *scopes, size_t number) {
  return number ? &g_array_index(scopes->paths, struct scope_path, number - 1) : NULL;
}

// Loops over a path's steps, innermost first.
#define FOR_EACH_STEP_OF(step, scopes, number)                                                     \
  for (const struct scope_path *step = scope_path_at(scopes, number); step;                        \
       (step) = scope_path_at(scopes, (step)->outer))

// Whether a name equals one of the patterns, or matches it by its wildcards. The list ends in NULL.
bool scope_matches(char *const *patterns, const char *name);

// The name of the innermost scope of a stack, or NULL.
const char *stack_scope_name(const struct profile *profile, uint32_t stack);

// Mixes the names on a path into a hash. The result is the same in any profile.
uint64_t hash_scope_path(uint64_t hash, const struct scopes *scopes, uint32_t path);

// For an export: gives each stack an artificial outer frame for each of its scopes.
void profile_add_scope_frames(struct profile *profile);

// The name of the scope that a frame stands for, or NULL.
const char *scope_of_frame(const struct profile *profile, uint32_t frame);
