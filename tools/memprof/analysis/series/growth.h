// The sites whose live bytes grow over the snapshots of a process.
#pragma once

#include "analysis/analysis.h"
#include "analysis/series/trend.h"
#include "profile/inputs.h"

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
  // Over the longest series: the bytes by which its growing sites rose, and by which the RSS did.
  uint64_t rise, resident_rise;
};
typedef struct growth owned_growth;

// `analysis` was made from `inputs`. Fails unless one process has enough snapshots among them.
struct growth *find_growth(const struct inputs *inputs, const struct analysis *analysis,
                           GError **error);
void growth_free(struct growth *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(owned_growth, growth_free)
