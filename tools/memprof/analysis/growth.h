// The sites whose live bytes grow over the snapshots of a process.
#pragma once

#include "analysis/analysis.h"
#include "analysis/trend.h"

// One process's, in order. Its last profile is left out if it had ended, since it may have tidied
// up.
struct series {
  uint64_t process_id;
  GArray *times; // Of uint64_t.
};

struct growing_site {
  const struct site *site;
  const struct series *series;
  uint32_t stack;  // The one that grew most.
  uint64_t *sizes; // By snapshot.
  struct trend trend;
};

struct growth {
  GPtrArray *series;
  GArray *sites; // Of growing_site: the steady ones first, and then the fastest.
};
typedef struct growth owned_growth;

// `analysis` is of the same paths. Fails unless a process has enough snapshots there.
struct growth *growth_load(char *const *paths, const struct analysis *analysis, GError **error);
void growth_free(struct growth *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(owned_growth, growth_free)
