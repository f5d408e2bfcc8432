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

const char *why_no_rss_sample(const struct profile *profile) {
  if (profile->pool_name)
    return "resident memory is a process's, and not a pool's; leave out --pool";
  if (profile->run.flags & MEMPROF_RUN_ATTACHED && !profile->resident.has_rss_sample)
    return "it takes all that a process has allocated; start it with `memprof run`";
  if (!profile->resident.is_recorded)
    return "an input is from LLVM's runtime or an older one of ours; record it again";
  return profile->resident.has_rss_sample
             ? NULL
             : "the process was killed at once, or its files in /proc could not be read";
}

static const char *why_unmarked(const struct profile *profile, bool wants_retention) {
  static const char *const reasons[] = {
      [MEMPROF_MARKING_NO_OCCASION] =
          ("a process died of a signal, made a raw exit or was still running; pointers are "
           "followed only at an exit through libc, an exec, or a dump that is asked for, as with "
           "dump_signal=USR2"),
      [MEMPROF_MARKING_SAMPLED] = "it takes every block, and this run was sampled",
      [MEMPROF_MARKING_NO_MEMORY] = "a process had no memory left to follow its pointers",
      [MEMPROF_MARKING_NO_ACCESS] = "a process could not read its files in /proc, or has a sandbox",
      [MEMPROF_MARKING_UNSTOPPED] = ("a process could not stop its threads with ptrace, as under a "
                                     "debugger, in a sandbox, after a change of user, or while one "
                                     "is in a system call that a stop would cut short"),
      [MEMPROF_MARKING_IN_REALLOC] = "the dump came in the middle of a realloc; ask for another",
      [MEMPROF_MARKING_UNKNOWN_LAYOUT] =
          "this C library or kernel lays out its data in an unknown way",
      [MEMPROF_MARKING_TOO_VARIED] = "millions of different sequences of sites lead to the blocks"};
  const uint64_t outcome = wants_retention ? profile->run.retention : profile->run.marking;
  if (profile->pool_name)
    return "pointers are followed among malloc's blocks, and not a pool's; leave out --pool";
  if (profile->run.flags & MEMPROF_RUN_ATTACHED)
    return "the blocks from before attaching may point to any; start it with `memprof run`";
  if (outcome == MEMPROF_MARKING_OFF)
    return wants_retention ? "record it with `memprof run --retainers`, or the option retainers=1"
                           : "record it with `memprof run`, or the option detect_leaks=1";
  return outcome < G_N_ELEMENTS(reasons) ? reasons[outcome] : "a process could not find it";
}

bool metric_is_in(const struct profile *profile, enum metric metric, GError **error) {
  const struct metric_info *info = &metrics[metric];
  const char *reason = NULL;
  if (info->needs == NEEDS_EXTENSION && !profile->has_extension)
    reason = "LLVM's runtime does not record it; build with `memprof flags` or use `memprof run`";
  else if (info->needs == NEEDS_RSS_SAMPLE)
    reason = why_no_rss_sample(profile);
  else if (info->needs == NEEDS_MARKING || info->needs == NEEDS_RETENTION)
    reason = why_unmarked(profile, info->needs == NEEDS_RETENTION);
  else if (info->needs >= NEEDS_ACCESSES && profile->pool_name)
    reason = "accesses are not counted for a pool";
  else if (info->needs == NEEDS_SPLIT && !(profile->run.flags & MEMPROF_RUN_SPLIT_ACCESSES))
    reason = "build the program with `memprof flags --reads-and-writes`";
  else if (info->needs >= NEEDS_ACCESSES && !profile->has_accesses)
    reason = "accesses are counted only in a program built with `memprof flags`";
  else if (info->needs >= NEEDS_ACCESSES && profile->run.flags & MEMPROF_RUN_LIVES_MISSING)
    reason = "a process was killed or is running, and only it can count its live blocks' accesses";
  else if (info->needs == NEEDS_DENSITIES && !profile->has_densities)
    reason = "raw version 1 has no access densities";
  return !reason || FAILURE(error, "the profile has no '%s' figure: %s", info->name, reason);
}

enum metric usual_metric(const struct profile *profile) {
  return profile->has_extension ? METRIC_PEAK : METRIC_BYTES;
}

const char *metric_title(const struct profile *profile, enum metric metric) {
  bool is_snapshot = profile->run.flags & MEMPROF_RUN_UNFINISHED;
  return metric == METRIC_LEAKED && is_snapshot ? "Live at the snapshot" : metrics[metric].title;
}

struct words amount_in_words(enum metric metric, uint64_t amount) {
  return metrics[metric].is_bytes ? bytes_in_words(amount) : count_in_words(amount);
}

struct words change_in_words(enum metric metric, uint64_t before, uint64_t after) {
  struct words words;
  g_snprintf(words.text, sizeof words.text, "%c%s", after < before ? '-' : '+',
             amount_in_words(metric, MAX(before, after) - MIN(before, after)).text);
  return words;
}
