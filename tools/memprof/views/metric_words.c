#include "views/metric_words.h"

const char *why_scan_failed(uint64_t outcome) {
  static const char *const reasons[] = {
      [MEMPROF_MARKING_NO_OCCASION] =
          ("a process was killed with no chance to react, made a raw exit or was still running; "
           "`memprof inspect PID` scans a running process"),
      [MEMPROF_MARKING_SAMPLED] = "it takes every block, and this run was sampled",
      [MEMPROF_MARKING_NO_MEMORY] = "a process had no memory left to follow its pointers",
      [MEMPROF_MARKING_NO_ACCESS] = "a process could not read its files in /proc, or has a sandbox",
      [MEMPROF_MARKING_UNSTOPPED] = ("a process could not stop its threads with ptrace, as under a "
                                     "debugger, in a sandbox, after a change of user, or while one "
                                     "is in a system call that a stop would cut short"),
      [MEMPROF_MARKING_IN_REALLOC] = "the dump came in the middle of a realloc; ask for another",
      [MEMPROF_MARKING_UNKNOWN_LAYOUT] =
          "this C library or kernel lays out its data in an unknown way",
      [MEMPROF_MARKING_TRACER_DIED] = "memprof's own scanning process crashed or was killed",
      [MEMPROF_MARKING_TOO_VARIED] = "millions of different sequences of sites lead to the blocks"};
  return outcome < G_N_ELEMENTS(reasons) && reasons[outcome] ? reasons[outcome]
                                                             : "a process could not find it";
}

// Why the processes had no occasion for a leak scan, if all ended in the same way. Otherwise NULL.
static const char *why_no_occasion(const struct profile *profile, enum metric metric) {
  const char *common = NULL;
  FOR_EACH_IN(profile->processes, process, process) {
    const struct memprof_run *run = &process->run;
    if (scan_outcome(run, metric) != MEMPROF_MARKING_NO_OCCASION)
      continue;
    const char *own =
        run->fatal_signal ? "a process was killed with no chance to react"
        : run->end == MEMPROF_END_NONE && run->process_id
            ? "a process was still running; `memprof inspect PID` scans a running process"
            : NULL;
    if (!own || (common && !g_str_equal(common, own)))
      return NULL;
    common = own;
  }
  return common;
}

const char *why_not_scanned(const struct profile *profile, enum metric metric) {
  const uint64_t outcome = scan_outcome(&profile->run, metric);
  if (outcome == MEMPROF_MARKING_OFF && is_unrecorded(profile))
    return "the inspection, or another input, did not look for it";
  if (outcome == MEMPROF_MARKING_OFF)
    return metric == METRIC_RETAINED
               ? "record it with `memprof run --retainers`, or the option retainers=1"
               : "record it with `memprof run`, or the option detect_leaks=1";
  return (outcome == MEMPROF_MARKING_NO_OCCASION ? why_no_occasion(profile, metric) : NULL)
             ?: why_scan_failed(outcome);
}

// Why a profile has no figure for idle memory.
static const char *why_not_watched(uint64_t status) {
  static const char *const reasons[] = {
      [MEMPROF_IDLE_OFF] = "record it with `memprof run --sample BYTES --idle SECONDS`",
      [MEMPROF_IDLE_TOO_SHORT] = "the run was too short to watch any memory for the time of --idle",
      [MEMPROF_IDLE_ALLOCATOR] =
          "the program's allocator cannot safely give a block pages of its own",
      [MEMPROF_IDLE_NO_ACCESS] =
          "the kernel's referenced bits of a process could not be cleared or read",
      [MEMPROF_IDLE_SWAP] = "a process can be swapped out, which hides the use of its pages",
      [MEMPROF_IDLE_MIXED] = "the inputs were not all recorded with the same --idle"};
  return status < G_N_ELEMENTS(reasons) && reasons[status] ? reasons[status]
                                                           : "a process could not be watched";
}

const char *why_absent(const struct profile *profile, enum metric metric) {
  static const char *const reasons[] = {
      [ABSENT_FROM_LLVM] =
          "LLVM's runtime does not record it; build with `memprof flags` or use `memprof run`",
      [ABSENT_UNRECORDED] =
          "an inspection sees only the live blocks; record with `memprof run` or `memprof attach`",
      [ABSENT_UNKNOWN_HEAP] = "the inspection could not walk the heap",
      [ABSENT_ROOTS_UNREADABLE] = "the inspection could not read all that may point to blocks",
      [ABSENT_RSS_OF_POOL] = "resident memory is a process's, and not a pool's; leave out --pool",
      [ABSENT_RSS_OF_SCOPE] = "resident memory is a process's, and not a scope's",
      [ABSENT_SCOPE_PEAK] = "a block could not be counted in its scopes",
      [ABSENT_RSS_AFTER_ATTACHING] =
          "it takes all that a process has allocated; start it with `memprof run`",
      [ABSENT_RSS_UNRECORDED] =
          "an input is from LLVM's runtime or an older one of ours; record it again",
      [ABSENT_RSS_UNREADABLE] =
          "the process was killed at once, or its files in /proc could not be read",
      [ABSENT_IDLE_OF_POOL] = "the blocks of a pool are not watched; leave out --pool",
      [ABSENT_SCAN_OF_POOL] =
          "pointers are followed among malloc's blocks, and not a pool's; leave out --pool",
      [ABSENT_SCAN_AFTER_ATTACHING] =
          "the blocks from before attaching may point to any; use `memprof attach --inspect`",
      [ABSENT_ACCESSES_OF_POOL] = "accesses are not counted for a pool",
      [ABSENT_READS_AND_WRITES] = "build the program with `memprof flags --reads-and-writes`",
      [ABSENT_INSTRUMENTATION] =
          "accesses are counted only in a program built with `memprof flags`",
      [ABSENT_LIVE_ACCESSES] =
          "a process was killed or is running, and only it can count its live blocks' accesses",
      [ABSENT_DENSITIES] = "raw version 1 has no access densities"};
  const enum absence absence = absence_of(profile, metric);
  if (absence == ABSENT_IDLE_NOT_DONE)
    return why_not_watched(profile->idle.facts.status);
  return absence == ABSENT_SCAN_NOT_DONE ? why_not_scanned(profile, metric) : reasons[absence];
}

bool require_metric(const struct profile *profile, enum metric metric, GError **error) {
  return metric_is_in(profile, metric) ||
         FAILURE(error, "the profile has no '%s' figure: %s", metrics[metric].name,
                 why_absent(profile, metric));
}

const char *metric_title(const struct profile *profile, enum metric metric) {
  if (metric == METRIC_IDLE)
    return g_intern_string(
        words_of("Idle for %s", time_in_words((double)profile->idle.facts.threshold).text).text);
  if (metric == METRIC_LEAKED && is_inspected(profile))
    return "Live";
  if (metric == METRIC_RETAINED && profile->inspection.kept.process_count)
    return is_lower_bound(profile, metric) ? "Retained at the inspection, at least"
                                           : "Retained at the inspection";
  bool is_snapshot = profile->run.flags & MEMPROF_RUN_UNFINISHED;
  if (is_lower_bound(profile, metric))
    return metric == METRIC_LOST ? "Lost, at least" : "Retained, at least";
  return metric == METRIC_LEAKED && is_snapshot ? "Live at the snapshot" : metrics[metric].title;
}

struct words amount_in_words(enum metric metric, uint64_t amount) {
  return metrics[metric].is_bytes ? bytes_in_words(amount) : count_in_words(amount);
}

struct words change_in_words(enum metric metric, uint64_t before, uint64_t after) {
  return words_of("%c%s", after < before ? '-' : '+',
                  amount_in_words(metric, MAX(before, after) - MIN(before, after)).text);
}
