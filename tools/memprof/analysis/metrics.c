#include "analysis/metrics.h"

#define DESCRIBE(constant, name, is_bytes, needs, title) {#name, title, is_bytes, needs},
const struct metric_info metrics[METRIC_COUNT] = {METRICS(DESCRIBE)};

bool metric_named(const char *name, enum metric *metric, GError **error) {
  for (*metric = 0; *metric < METRIC_COUNT; ++*metric)
    if (!g_ascii_strcasecmp(name, metrics[*metric].name))
      return true;
#define LIST(constant, metric_name, ...) " " #metric_name
  return FAILURE(error, "'%s' is not a metric; choose from" METRICS(LIST), name);
}

// absence_of() for a metric of the live blocks, in a profile with an inspection.
static enum absence absence_in_inspection(const struct profile *profile, enum metric metric) {
  const struct memprof_inspection *facts = &profile->inspection.facts;
  if (facts->flags & MEMPROF_INSPECTED_UNKNOWN_HEAP &&
      (is_unrecorded(profile) || metric != METRIC_LEAKED))
    return ABSENT_UNKNOWN_HEAP;
  if (metric == METRIC_LEAKED || scan_outcome(&profile->run, metric) == MEMPROF_MARKING_DONE ||
      is_lower_bound(profile, metric))
    return NOT_ABSENT;
  return facts->unreadable || facts->threads_without_registers || facts->unreached_blocks ||
                 *facts->unknown_version || facts->flags & MEMPROF_INSPECTED_TRUNCATED
             ? ABSENT_ROOTS_UNREADABLE
             : ABSENT_SCAN_NOT_DONE;
}

bool is_lower_bound(const struct profile *profile, enum metric metric) {
  const bool has_some = metric == METRIC_LOST       ? profile->has_lost_blocks
                        : metric == METRIC_RETAINED ? profile->has_reachable_blocks
                                                    : false;
  return has_some && profile->has_extension && !(profile->run.flags & MEMPROF_RUN_ATTACHED) &&
         !(profile->inspection.facts.flags & MEMPROF_INSPECTED_UNKNOWN_HEAP) &&
         scan_outcome(&profile->run, metric) != MEMPROF_MARKING_DONE;
}

enum absence absence_of(const struct profile *profile, enum metric metric) {
  const uint64_t flags = profile->run.flags;
  const int needs = metrics[metric].needs;
  if (is_inspected(profile) && profile->has_extension && is_of_live_blocks(metric))
    return absence_in_inspection(profile, metric);
  if (is_unrecorded(profile) || (is_inspected(profile) && metric == METRIC_MAPPED))
    return ABSENT_UNRECORDED;
  if (profile->scopes.has_own_peaks && metric == METRIC_MAPPED)
    return ABSENT_RSS_OF_SCOPE;
  if (profile->scopes.has_own_peaks && metric == METRIC_PEAK &&
      flags & MEMPROF_RUN_SCOPE_PEAKS_UNKNOWN)
    return ABSENT_SCOPE_PEAK;
  switch (needs) {
  case NEEDS_NOTHING:
    return NOT_ABSENT;
  case NEEDS_EXTENSION:
    return profile->has_extension ? NOT_ABSENT : ABSENT_FROM_LLVM;
  case NEEDS_RSS_SAMPLE:
    return profile->pool_name                  ? ABSENT_RSS_OF_POOL
           : flags & MEMPROF_RUN_ATTACHED      ? ABSENT_RSS_AFTER_ATTACHING
           : !profile->resident.is_recorded    ? ABSENT_RSS_UNRECORDED
           : !profile->resident.has_rss_sample ? ABSENT_RSS_UNREADABLE
                                               : NOT_ABSENT;
  case NEEDS_IDLE:
    return profile->pool_name                                ? ABSENT_IDLE_OF_POOL
           : profile->idle.facts.status != MEMPROF_IDLE_DONE ? ABSENT_IDLE_NOT_DONE
                                                             : NOT_ABSENT;
  case NEEDS_LEAK_SCAN:
  case NEEDS_RETENTION:
    return profile->pool_name             ? ABSENT_SCAN_OF_POOL
           : flags & MEMPROF_RUN_ATTACHED ? ABSENT_SCAN_AFTER_ATTACHING
           : scan_outcome(&profile->run, metric) == MEMPROF_MARKING_DONE ||
                   is_lower_bound(profile, metric)
               ? NOT_ABSENT
               : ABSENT_SCAN_NOT_DONE;
  default:
    return profile->pool_name                                              ? ABSENT_ACCESSES_OF_POOL
           : needs == NEEDS_SPLIT && !(flags & MEMPROF_RUN_SPLIT_ACCESSES) ? ABSENT_READS_AND_WRITES
           : !profile->has_accesses                                        ? ABSENT_INSTRUMENTATION
           : flags & MEMPROF_RUN_LIVES_MISSING                             ? ABSENT_LIVE_ACCESSES
           : needs == NEEDS_DENSITIES && !profile->has_densities           ? ABSENT_DENSITIES
                                                                           : NOT_ABSENT;
  }
}

enum metric usual_metric(const struct profile *profile) {
  return is_inspected(profile) ? METRIC_LEAKED
         : profile->has_extension && absence_of(profile, METRIC_PEAK) != ABSENT_SCOPE_PEAK
             ? METRIC_PEAK
             : METRIC_BYTES;
}
