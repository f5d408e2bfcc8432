// The sites whose live bytes grow over the snapshots of a process.
#pragma once

#include "analysis/analysis.h"
#include "analysis/series/trend.h"

struct live_stack {
  uint32_t number; // In the analysis.
  uint64_t bytes;
};

struct snapshot {
  uint64_t identity, process_id, time, resident_size;
  GArray *stacks; // Of live_stack.
};

#define FOR_EACH_LIVE(live, snapshot)                                                              \
  for (const struct live_stack *live = (const struct live_stack *)(snapshot)->stacks->data;        \
       (live) < (const struct live_stack *)(snapshot)->stacks->data + (snapshot)->stacks->len;     \
       (live)++)

// One process's, in order. Its last profile is left out if it had ended, since it may have tidied
// up.
struct series {
  uint64_t process_id;
  GArray *times; // Of uint64_t.
  const struct snapshot *snapshots;
};

static inline uint64_t series_length(const struct series *series) {
  return series->snapshots[series->times->len - 1].time - series->snapshots->time;
}

struct growing_site {
  const struct site *site;
  const struct series *series;
  uint32_t stack;  // The one that grew most.
  uint64_t *sizes; // By snapshot.
  struct trend trend;
};

struct growth {
  GArray *snapshots;
  GPtrArray *series; // The longest first.
  GArray *sites;     // Of growing_site: the steady ones first, and then the fastest.
};
typedef struct growth owned_growth;

// `analysis` is of the same paths, and may get a note. Fails unless a process has enough snapshots
// there.
struct growth *growth_load(char *const *paths, const struct analysis *analysis, GError **error);
void growth_free(struct growth *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(owned_growth, growth_free)
