// The figures that sites are ranked by.
#pragma once

#include "profile/profile.h"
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
  METRIC(LOST, lost, true, NEEDS_MARKING, "Lost")                                                  \
  METRIC(RETAINED, retained, true, NEEDS_RETENTION, "Retained")

#define METRIC_CONSTANT(constant, ...) METRIC_##constant,
enum metric { METRICS(METRIC_CONSTANT) METRIC_COUNT };

struct metric_info {
  const char *name;
  const char *title;
  bool is_bytes;
  enum {
    NEEDS_NOTHING,
    NEEDS_EXTENSION,
    NEEDS_RSS_SAMPLE,
    NEEDS_MARKING,
    NEEDS_RETENTION,
    NEEDS_ACCESSES,
    NEEDS_SPLIT,
    NEEDS_DENSITIES
  } needs;
};
extern const struct metric_info metrics[METRIC_COUNT];

// The name may be in any letter case.
bool metric_named(const char *name, enum metric *metric, GError **error);

// If not, and `error` is given, it says why and what to do.
bool metric_is_in(const struct profile *profile, enum metric metric, GError **error);

// Whether its stacks' values add up to their site's and to the total, as an export's must.
static inline bool metric_adds_up(enum metric metric) { return metric != METRIC_RETAINED; }

// Why the profile does not tell its resident memory, or NULL.
const char *why_no_rss_sample(const struct profile *profile);

// The peak if the profile has it, and otherwise bytes.
enum metric usual_metric(const struct profile *profile);

// In a snapshot of a running process, what is live has not leaked yet.
const char *metric_title(const struct profile *profile, enum metric metric);

// "~" if it is scaled up from samples.
static inline const char *estimate_mark(const struct profile *profile, enum metric metric) {
  return profile->run.sample_interval && metric != METRIC_MAPPED ? "~" : "";
}

struct words amount_in_words(enum metric metric, uint64_t amount);
struct words change_in_words(enum metric metric, uint64_t before, uint64_t after);
