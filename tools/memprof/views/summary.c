#include "views/summary.h"

#include "analysis/series/joint_timeline.h"
#include "base/compiler.h"
#include "profile/pools.h"
#include "profile/processes.h"
#include "support/text.h"
#include "views/findings.h"
#include "views/idle.h"
#include "views/inspection.h"
#include "views/kept_inspection.h"
#include "views/memory_limit.h"
#include "views/metric_words.h"
#include "views/resident.h"
#include "views/scopes.h"
#include "views/types.h"

#include <signal.h>

enum { PROCESSES_SHOWN = 3, THREADS_SHOWN = 3, POOLS_SHOWN = 8, COMMAND_WIDTH = 120 };

static char *short_command(const struct process *process, bool is_one_of_several) {
  g_autofree char *command = printable(process->has_title && is_one_of_several ? process->name : process->command ?: "(command unknown)");
  if (g_utf8_strlen(command, -1) <= COMMAND_WIDTH)
    return g_steal_pointer(&command);
  *g_utf8_offset_to_pointer(command, COMMAND_WIDTH) = '\0';
  return g_strconcat(command, " ...", NULL);
}

char *describe_end(const struct process *process) {
  const struct memprof_run *run = &process->run;
  if (run->fatal_signal)
    return g_strdup_printf(
        "on signal %lu (%s)%s", run->fatal_signal, g_strsignal((int)MIN(run->fatal_signal, 128)),
        run->memory_flags & MEMPROF_MEMORY_OOM_KILLED ? ", from the kernel for lack of memory"
        : run->fatal_signal == SIGKILL                ? ", as when memory runs out"
                                                      : "");
  if (run->end == MEMPROF_END_EXIT)
    return g_strdup_printf("with exit status %lu", run->exit_status);
  return g_strdup(run->end == MEMPROF_END_EXEC      ? "in exec"
                  : run->end == MEMPROF_END_UNKNOWN ? "on a signal or by a raw exit"
                                                    : NULL);
}

#define ROW(label, ...) (ADD_TEXT(rows, "%s", label), ADD_TEXT(rows, __VA_ARGS__))

static void summarize_processes(GPtrArray *rows, const struct profile *profile) {
  g_autoptr(GPtrArray) processes = rank_processes(profile);
  if (profile->run.process_count > 1)
    ROW("Processes", "%s", count_in_words(profile->run.process_count).text);
  for (size_t index = 0; profile->has_extension && index < MIN(processes->len, PROCESSES_SHOWN);
       index++) {
    const struct process *process = processes->pdata[index];
    g_autofree char *command = short_command(process, processes->len > 1);
    g_autofree char *end = describe_end(process);
    if (processes->len == 1)
      ROW("Command", "%s", command);
    if (processes->len == 1 && process->has_title && !(process->run.flags & MEMPROF_RUN_ATTACHED))
      ROW("Title", "%s", printable_interned(process->name));
    if (processes->len > 1 && is_unrecorded(profile))
      ROW("", "pid %lu: %s", process->run.process_id, command);
    else if (processes->len > 1)
      ROW("", "peak %s in pid %lu%s%s: %s", bytes_in_words(process->peak_bytes).text,
          process->run.process_id, end ? ", ended " : "", end ?: "", command);
    if (profile->run.process_count == 1 && end)
      ROW("Ended", "%s", end);
  }
}

// The threads' totals are of the whole profile, so they are left out when there is a filter.
static void summarize_threads(GPtrArray *rows, const struct analysis *analysis, const char *about) {
  const struct profile *profile = analysis->profile;
  if (profile->threads->len < 2 || has_filters(analysis->options))
    return;
  for (size_t index = 0; index < MIN(profile->threads->len, THREADS_SHOWN); index++) {
    const struct memprof_thread *thread =
        &g_array_index(profile->threads, struct memprof_thread, index);
    ROW(index ? "" : "By thread", "%s%s in %s by %s (tid %lu)", about,
        bytes_in_words(thread->bytes).text, count_of(thread->allocations, "allocation").text,
        printable_interned(profile_thread_name(profile, thread->name) ?: "?"), thread->id);
  }
}

static void summarize_pools(GPtrArray *rows, const struct profile *profile) {
  for (size_t index = 0; index < MIN(profile->pools->len, POOLS_SHOWN); index++) {
    const struct profile *pool = profile->pools->pdata[index];
    const struct pool_totals totals = pool_totals(pool);
    ROW(index ? "" : "Pools", "%s: peak %s, %s, %s still live", printable_interned(pool->pool_name),
        bytes_in_words(totals.peak).text, count_of(totals.allocations, "allocation").text,
        bytes_in_words(totals.live).text);
  }
  if (profile->pools->len)
    ROW("", "%s--pool NAME shows one; their memory is in the figures above too",
        profile->pools->len > POOLS_SHOWN ? "and more, which --json lists; " : "");
}

static void summarize_losses(GPtrArray *rows, const struct totals *totals, bool is_partial) {
  const char *least = is_partial ? "at least " : "";
  const struct losses *losses = &totals->losses;
  if (!losses->lost_blocks)
    ROW("Lost", "nothing%s", is_partial ? " in the processes that could be scanned" : "");
  else if (losses->dropped_blocks == losses->lost_blocks)
    ROW("Lost", "%s%s in %s that nothing points to", least, bytes_in_words(losses->lost).text,
        count_of(losses->lost_blocks, "block").text);
  else
    ROW("Lost", "%s%s in %s: %s dropped, and %s lost with a dropped one", least,
        bytes_in_words(losses->lost).text, count_of(losses->lost_blocks, "block").text,
        count_in_words(losses->dropped_blocks).text,
        count_in_words(losses->lost_blocks - losses->dropped_blocks).text);
  if (losses->suppressed_blocks)
    ROW("", "besides %s in %s suppressed", bytes_in_words(losses->suppressed).text,
        count_of(losses->suppressed_blocks, "block").text);
  if (!is_partial)
    ROW("Reachable", "%s in %s that pointers still lead to", bytes_in_words(totals->reachable).text,
        count_of(totals->reachable_blocks, "block").text);
}

static void summarize_accesses(GPtrArray *rows, const struct analysis *analysis) {
  const uint64_t *values = analysis->totals.values, all = values[METRIC_ACCESSES],
                 unsplit =
                     mp_excess(all, saturating_add(values[METRIC_READS], values[METRIC_WRITES]));
  if (metric_is_in(analysis->profile, METRIC_READS)) {
    ROW("Accesses", "%s: %s and %s", count_in_words(all).text,
        count_of(values[METRIC_READS], "read").text, count_of(values[METRIC_WRITES], "write").text);
    if (unsplit)
      ROW("",
          "and %s of either kind, by code built without --reads-and-writes or threads that raced",
          count_in_words(unsplit).text);
  } else if (metric_is_in(analysis->profile, METRIC_ACCESSES)) {
    ROW("Accesses", "%s", count_in_words(all).text);
  }
}

static void summarize_hints(GPtrArray *rows, const struct analysis *analysis, const char *about) {
  const struct hint_totals totals = total_hints(analysis);
  for (size_t turn = 0, shown = 0;
       totals.has_hints && analysis->options->grouping != BY_SCOPE && turn < MEMPROF_MAKER_COUNT;
       turn++) {
    const size_t hint = (turn + MEMPROF_HINTED_COLD) % MEMPROF_MAKER_COUNT;
    if (totals.bytes[hint] || hint == MEMPROF_HINTED_COLD)
      ROW(shown++ ? "" : "By hint", "%s: %s%s at the peak, %s%s allocated", hint_names[hint], about,
          bytes_in_words(totals.peak[hint]).text, about, bytes_in_words(totals.bytes[hint]).text);
  }
}

static size_t allocating_sites(const struct analysis *analysis) {
  size_t count = 0;
  for (size_t number = 0; number < analysis->sites->len; number++)
    count += analysis_site(analysis, number)->values[METRIC_ALLOCATIONS] != 0;
  return count;
}

GPtrArray *summarize(const struct analysis *analysis) {
  const struct profile *profile = analysis->profile;
  const struct totals *totals = &analysis->totals;
  const uint64_t *values = totals->values;
  const char *about = profile->run.sample_interval ? "~" : "";
  GPtrArray *rows = g_ptr_array_new_with_free_func(g_free);
  summarize_processes(rows, profile);
  if (is_inspected(profile))
    summarize_inspection(rows, analysis);
  else if (*profile->run.allocator && !g_str_equal(profile->run.allocator, "glibc"))
    ROW("Allocator", "%s", printable_interned(profile->run.allocator));
  if (profile->run.flags & MEMPROF_RUN_ATTACHED)
    ROW("Attached", "for %s, with %s resident before",
        time_in_words((double)profile->run.duration).text,
        bytes_in_words(profile->run.resident_before).text);
  if (profile->pool_name)
    ROW("Pool", "%s", printable_interned(profile->pool_name));
  summarize_scopes(rows, analysis);
  if (metric_is_in(profile, METRIC_LOST))
    summarize_losses(rows, totals, is_lower_bound(profile, METRIC_LOST));
  if (is_unrecorded(profile))
    return summarize_types(rows, analysis), rows;
  if (metric_is_in(profile, METRIC_PEAK)) {
    g_autofree char *when =
        scope_peak_in_words(analysis) ? g_strdup(scope_peak_in_words(analysis))
        : profile->run.process_count > 1
            ? g_strdup("summed over the processes")
            : g_strdup_printf("at %s of %s", time_in_words((double)profile->run.peak_time).text,
                              time_in_words((double)profile->run.duration).text);
    g_autofree char *resident =
        g_strdup_printf(" (peak RSS %s%s with the profiler)",
                        profile->run.flags & MEMPROF_RUN_RESIDENT_IN_DOUBT ? "at least " : "",
                        bytes_in_words(profile->run.peak_resident_size).text);
    ROW("Peak heap", "%s%s in %s, %s%s", about, bytes_in_words(values[METRIC_PEAK]).text,
        count_of(totals->sum.figures.peak_blocks, "block").text, when,
        profile->run.peak_resident_size && !analysis->options->scopes &&
                !(profile->run.flags & MEMPROF_RUN_ATTACHED)
            ? resident
            : "");
  }
  struct joint_timeline joint;
  if (!has_filters(analysis->options) && joint_timeline_of(profile, &joint)) {
    ROW("Joint peak", "%s%s at one time, at %s of %s", joint.is_exact ? about : "~",
        bytes_in_words(joint.peak).text, time_in_words((double)joint.peak_time).text,
        time_in_words(
            (double)g_array_index(joint.points, struct timeline_point, joint.points->len - 1).time)
            .text);
    g_array_unref(joint.points);
  }
  summarize_kept_inspection(rows, analysis);
  ROW("Allocated", "%s%s in %s, from %s", about, bytes_in_words(values[METRIC_BYTES]).text,
      count_of(values[METRIC_ALLOCATIONS], "allocation").text,
      count_of(allocating_sites(analysis), groupings[analysis->options->grouping].noun).text);
  summarize_threads(rows, analysis, about);
  if (profile->has_extension) {
    ROW("Temporary", "%s%s (%s) freed before the next was made", about,
        count_of(values[METRIC_TEMPORARY], "allocation").text,
        share_in_words(values[METRIC_TEMPORARY], values[METRIC_ALLOCATIONS]).text);
    ROW(profile->run.flags & MEMPROF_RUN_UNFINISHED ? "Live now" : "Live at exit", "%s%s in %s",
        about, bytes_in_words(values[METRIC_LEAKED]).text,
        count_of(totals->leaked_blocks, "block").text);
    if (profile->live_at_exec && !has_filters(analysis->options))
      ROW("", "besides %s that programs held as they called exec",
          bytes_in_words(profile->live_at_exec).text);
    if (totals->kept_blocks)
      ROW("", "besides %s in %s that libc and libstdc++ keep on purpose",
          bytes_in_words(totals->kept_bytes).text, count_of(totals->kept_blocks, "block").text);
    if (totals->leaked_blocks && !profile->run.marking && !profile->pool_name &&
        !(profile->run.flags & MEMPROF_RUN_ATTACHED))
      ROW("", "`memprof run`, or the option detect_leaks=1, tells which of them are lost");
  }
  summarize_idle(rows, analysis);
  summarize_accesses(rows, analysis);
  summarize_hints(rows, analysis, about);
  summarize_types(rows, analysis);
  if (has_filters(analysis->options))
    return rows;
  g_autoptr(GPtrArray) resident = describe_resident(profile);
  for (size_t index = 0; index < resident->len; index++)
    ROW(index ? "" : "Resident", "%s", (const char *)resident->pdata[index]);
  g_autofree char *limit = describe_memory_limit(&profile->run);
  if (limit)
    ROW("Memory limit", "%s", limit);
  summarize_pools(rows, profile);
  return rows;
}
