// The metrics: the figures by which sites are ranked, such as peak bytes or allocations. Each needs
// something that not every profile has, so ask metric_is_in() before showing one.
//
// "Leaked" bytes were never freed. "Lost" bytes are the part of those that no pointer reaches, as
// found by the leak scan, which the file format's names call "marking".
//
// Terms:     site: the line of the user's code that allocates (analysis/analysis.h).
#pragma once

#include "profile/labels.h"
#include "support/units.h"

// METRIC(constant, name, in bytes, what the profile must have, title)
#define METRICS(METRIC)                                                                            \
  METRIC(PEAK, peak, true, NEEDS_EXTENSION, "Held at the peak")                                    \
  METRIC(LEAKED, leaked, true, NEEDS_EXTENSION, "Never freed")                                     \
  METRIC(ALLOCATIONS, allocations, false, NEEDS_NOTHING, "Allocations")                            \
  METRIC(BYTES, bytes, true, NEEDS_NOTHING, "Bytes allocated")                                     \
  METRIC(TEMPORARY, temporary, false, NEEDS_EXTENSION, "Temporary allocations")                    \
  METRIC(ACCESSES, accesses, false, NEEDS_ACCESSES, "Accesses")                                    \
  METRIC(READS, reads, false, NEEDS_SPLIT, "Reads")                                                \
  METRIC(WRITES, writes, false, NEEDS_SPLIT, "Writes")                                             \
  METRIC(COLD, cold, true, NEEDS_DENSITIES, "Cold by the compiler's rule")                         \
  METRIC(MAPPED, mapped, true, NEEDS_RSS_SAMPLE, "Resident in mappings")                           \
  METRIC(IDLE, idle, true, NEEDS_IDLE, "Idle")                                                     \
  METRIC(LOST, lost, true, NEEDS_LEAK_SCAN, "Lost")                                                \
  METRIC(RETAINED, retained, true, NEEDS_RETENTION, "Retained")

#define METRIC_CONSTANT(constant, ...) METRIC_##constant,
enum metric { METRICS(METRIC_CONSTANT) METRIC_COUNT };

struct metric_info {
  const char *name;
  const char *title;
  bool is_bytes;
  enum {
    NEEDS_NOTHING,
    NEEDS_EXTENSION,  // The data that our runtimes add to LLVM's format.
    NEEDS_RSS_SAMPLE, // A breakdown of resident memory.
    NEEDS_IDLE,       // A run with --idle that lasted long enough.
    NEEDS_LEAK_SCAN,  // A completed search for lost blocks.
    NEEDS_RETENTION,  // A completed search for what keeps the other blocks reachable.
    NEEDS_ACCESSES,   // Access counts, from a build with `memprof flags`.
    NEEDS_SPLIT,      // Reads and writes counted separately.
    NEEDS_DENSITIES   // Accesses per byte and second, which raw version 1 lacks.
  } needs;
};
extern const struct metric_info metrics[METRIC_COUNT];

// The name may be in any letter case.
bool metric_named(const char *name, enum metric *metric, GError **error);

// Why a profile lacks a metric. views/metric_words.c has the explanation of each.
enum absence {
  NOT_ABSENT,
  ABSENT_FROM_LLVM,            // LLVM's runtime wrote the profile.
  ABSENT_UNRECORDED,           // An inspection cannot tell it.
  ABSENT_UNKNOWN_HEAP,         // An inspection could walk no allocator.
  ABSENT_ROOTS_UNREADABLE,     // An inspection could not read all that may point to blocks.
  ABSENT_RSS_OF_POOL,          // Resident memory is not measured for a program's own pools.
  ABSENT_RSS_OF_SCOPE,         // Nor is it for a scope.
  ABSENT_SCOPE_PEAK,           // The runtime could not count a block in its scopes.
  ABSENT_RSS_AFTER_ATTACHING,  // `memprof attach` does not see who maps memory.
  ABSENT_RSS_UNRECORDED,       // An input is from a runtime that takes no RSS samples.
  ABSENT_RSS_UNREADABLE,       // The runtime tried, but got no RSS sample.
  ABSENT_IDLE_OF_POOL,         // The blocks of pools are not watched.
  ABSENT_IDLE_NOT_DONE,        // The status in `idle.facts` of the profile says why.
  ABSENT_SCAN_OF_POOL,         // The leak scan does not cover pools.
  ABSENT_SCAN_AFTER_ATTACHING, // `memprof attach` makes no leak scan.
  ABSENT_SCAN_NOT_DONE,        // The leak scan was off or failed; see scan_outcome().
  ABSENT_ACCESSES_OF_POOL,     // Accesses are not counted for pools.
  ABSENT_READS_AND_WRITES,     // The program was built without --reads-and-writes.
  ABSENT_INSTRUMENTATION,      // The program was not built to count accesses.
  ABSENT_LIVE_ACCESSES,        // The accesses to unfreed blocks were not collected.
  ABSENT_DENSITIES             // An input has raw version 1.
};

enum absence absence_of(const struct profile *profile, enum metric metric);

static inline bool metric_is_in(const struct profile *profile, enum metric metric) {
  return !absence_of(profile, metric);
}

// Whether two profiles that have the metric mean the same by it.
static inline bool metric_is_comparable(const struct profile *one, const struct profile *other,
                                        enum metric metric) {
  return metric != METRIC_IDLE || one->idle.facts.threshold == other->idle.facts.threshold;
}

// How the scan for METRIC_LOST or METRIC_RETAINED ended, as a MEMPROF_MARKING_* value.
static inline uint64_t scan_outcome(const struct memprof_run *run, enum metric metric) {
  return metric == METRIC_RETAINED ? run->retention : run->marking;
}

// Whether the metric is from only those processes that could be scanned, so that the true figure
// may be higher. If they have nothing to show, the metric is absent instead.
bool is_lower_bound(const struct profile *profile, enum metric metric);

// Whether the metric's values for stacks add up to the values of their sites and to the total.
// Exports for other viewers require that.
static inline bool metric_adds_up(enum metric metric) { return metric != METRIC_RETAINED; }

// Whether the metric describes the blocks that are live at the end. An inspection has no others.
static inline bool is_of_live_blocks(enum metric metric) {
  return metric == METRIC_LEAKED || metric == METRIC_LOST || metric == METRIC_RETAINED;
}

// Live bytes for an inspection, the peak if the profile has it, and otherwise bytes.
enum metric usual_metric(const struct profile *profile);
