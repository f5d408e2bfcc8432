// Finds the sites whose live bytes keep growing over a series of snapshots of one process, for
// `--by growth`.
//
// Terms:     site: the line of the user's code that allocates (analysis/analysis.h).
//            program image: a process between two execs.
#pragma once

#include "analysis/analysis.h"
#include "analysis/series/trend.h"
#include "profile/inputs.h"

struct live_stack {
  uint32_t number; // The stack's number in the analysis.
  uint64_t bytes;
};

struct snapshot {
  // As in memprof_run: `identity` marks the program image. `time` is in milliseconds, and
  // `resident_size` in bytes.
  uint64_t identity, process_id, time, resident_size;
  GArray *stacks; // Of live_stack.
};

// The snapshots of one process, oldest first. The profile at its exit is left out, since the
// process may have freed everything by then.
struct series {
  uint64_t process_id;
  GArray *times; // Of uint64_t.
  const struct snapshot *snapshots;
};

// Milliseconds from the first snapshot to the last.
static inline uint64_t series_length(const struct series *series) {
  return series->snapshots[series->times->len - 1].time - series->snapshots->time;
}

struct growing_site {
  const struct site *site;
  const struct series *series;
  uint32_t stack;  // The site's stack that grew most.
  uint64_t *sizes; // Live bytes, by snapshot.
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
