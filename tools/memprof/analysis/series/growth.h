// Finds what keeps growing over a series of snapshots of one process, for `--by growth`: the parts
// of its RSS, and the sites, by their live blocks and by their resident mappings.
//
// Terms:     site: the line of the user's code that allocates (analysis/analysis.h).
//            program image: a process between two execs.
#pragma once

#include "analysis/analysis.h"
#include "analysis/series/rss_growth.h"
#include "profile/inputs.h"

struct live_stack {
  uint32_t number; // The stack's number in the analysis.
  uint64_t bytes;
};

struct snapshot {
  // As in memprof_run: `identity` marks the program image. `time` is in milliseconds.
  uint64_t identity, process_id, time;
  GArray *stacks, *mappings; // Of live_stack: the live blocks, and the resident mappings.
  bool has_rss_sample, has_idle;
  struct idle_figures idle; // Of the stacks that pass the filters.
  struct memprof_picture rss_sample;
};

// The snapshots of one process, oldest first. The profile at its exit is left out, since the
// process may have freed everything by then.
struct series {
  uint64_t process_id;
  GArray *times; // Of uint64_t.
  const struct snapshot *snapshots;
  // NULL if a snapshot has no RSS sample, or if the analysis is of only some stacks or of a pool.
  struct rss_growth *rss;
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
  bool is_mapped; // The sizes are those of its resident mappings, and not of its blocks.
};

struct growth {
  GArray *snapshots;
  GPtrArray *series; // The longest first.
  GArray *sites;     // Of growing_site: the steady ones first, and then the fastest.
  uint64_t rise;     // The bytes by which the growing sites of the longest series rose.
};
typedef struct growth owned_growth;

// `analysis` was made from `inputs`. Fails unless one process has enough snapshots among them.
struct growth *find_growth(const struct inputs *inputs, const struct analysis *analysis,
                           GError **error);
void growth_free(struct growth *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(owned_growth, growth_free)
