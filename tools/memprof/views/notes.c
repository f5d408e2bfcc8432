// A function that takes both `notes` and `details` adds to the second what the short report omits.
// For all other output the two are one array.

#include "views/notes.h"

#include "analysis/graph/suppressions.h"
#include "analysis/highlights.h"
#include "profile/retainers.h"
#include "support/text.h"
#include "views/generated_code.h"
#include "views/idle.h"
#include "views/inspection.h"
#include "views/kept_inspection.h"
#include "views/memory_limit.h"
#include "views/metric_words.h"
#include "views/resident.h"
#include "views/scopes.h"
#include "views/summary.h"
#include "views/waste.h"

#include <signal.h>
#include <string.h>

// Cut stacks have their sites, unless the cut is at once. They may fail a filter, though.
static void note_cut_stacks(GPtrArray *notes, GPtrArray *details, const struct analysis *analysis) {
  const struct totals *totals = &analysis->totals;
  uint64_t all = totals->values[METRIC_ALLOCATIONS];
  if (totals->too_deep_allocations)
    ADD_TEXT(has_stack_filters(analysis->options) ? notes : details,
             "The stacks of %s (%s) were cut at %lu frames. Raise malloc_context_size, or "
             "`memprof run --depth`, to see their outer callers.",
             count_of(totals->too_deep_allocations, "allocation").text,
             share_in_words(totals->too_deep_allocations, all).text,
             analysis->profile->run.depth_limit);
  if (totals->broken_allocations)
    ADD_TEXT(
        totals->broken_allocations > all / NOTABLE_SHARE_DIVISOR ? notes : details,
        "The stacks of %s (%s) were cut at code with neither unwind tables nor a frame pointer, "
        "such as some JITs'.",
        count_of(totals->broken_allocations, "allocation").text,
        share_in_words(totals->broken_allocations, all).text);
  if (totals->too_many_allocations)
    ADD_TEXT(
        notes,
        "The stacks of %s (%s) were cut because there were more than stack_limit, or no memory for "
        "more. Their blocks count all the same.",
        count_of(totals->too_many_allocations, "allocation").text,
        share_in_words(totals->too_many_allocations, all).text);
}

static void note_wrapper(GPtrArray *notes, const struct analysis *analysis) {
  g_autoptr(GPtrArray) busiest = rank_sites(analysis, METRIC_ALLOCATIONS, 1);
  const struct site *site = busiest->len ? busiest->pdata[0] : NULL;
  if (!site || site->stack_count == 1 || site_label(analysis, site))
    return;
  const struct call *call = analysis_call(analysis, site->call);
  const char *name = call->name;
  g_autofree char *quoted = g_shell_quote(name);
  if (!call->full_name)
    ADD_TEXT(notes,
             "%s has no name without its debug file (a -dbgsym package, or --search), and no "
             "caller nearby has one. --skip '*+0x*' names sites by a more distant one.",
             name);
  else if (!analysis->known_wrappers && (strstr(name, "alloc") || strstr(name, "Alloc")))
    ADD_TEXT(notes, "If %s only wraps malloc, --skip %s names sites by its callers.", name, quoted);
}

static void note_skipped_wrappers(GPtrArray *notes, const struct analysis *analysis) {
  enum { NAMES_SHOWN = 8 };
  const size_t count = analysis->wrappers->len;
  g_autoptr(GString) names = g_string_new(NULL);
  for (size_t index = 0; index < MIN(count, NAMES_SHOWN); index++)
    g_string_append_printf(names, "%s%s", index ? ", " : "",
                           (const char *)analysis->wrappers->pdata[index]);
  if (count > NAMES_SHOWN)
    g_string_append_printf(names, " and %zu more", count - NAMES_SHOWN);
  if (count)
    ADD_TEXT(
        notes,
        "Sites are named by the callers of what looks like %s: %s. --keep-wrappers turns that off.",
        count == 1 ? "a wrapper" : "wrappers", names->str);
}

// Warns if the heap is a small part of the RSS, and names the largest such process.
static void note_small_heap(GPtrArray *notes, const struct analysis *analysis) {
  const uint64_t least_rest = 16 << 20, largest_share = 3; // As a divisor.
  const GArray *processes = analysis->profile->processes;
  const struct process *worst = NULL;
  FOR_EACH_IN(processes, process, process) {
    const uint64_t resident = process->own_peak_rss;
    if (process->peak_bytes < resident / largest_share &&
        resident - process->peak_bytes >= least_rest && (!worst || resident > worst->own_peak_rss))
      worst = process;
  }
  if (!worst || analysis->options->scopes || analysis->profile->run.flags & MEMPROF_RUN_PAUSED ||
      is_inspected(analysis->profile) || analysis->profile->pool_name ||
      analysis->options->judges_resident || analysis->options->judges_only_lost)
    return;
  g_autofree char *whose = processes->len > 1 && worst->run.process_id
                               ? g_strdup_printf(" in pid %lu", worst->run.process_id)
                               : NULL;
  ADD_TEXT(notes,
           "The heap's peak of %s is only %s of the peak RSS of %s%s, without the profiler. Of the "
           "budgets, only `resident` covers the rest.",
           bytes_in_words(worst->peak_bytes).text,
           share_in_words(worst->peak_bytes, worst->own_peak_rss).text,
           bytes_in_words(worst->own_peak_rss).text, whose ?: "");
}

static void note_ends(GPtrArray *notes, GPtrArray *details, const struct analysis *analysis) {
  const struct profile *profile = analysis->profile;
  const struct process *first = NULL;
  size_t count = 0;
  for (size_t index = profile->processes->len; index--;)
    if (profile_process(profile, index)->run.fatal_signal) {
      const struct process *process = profile_process(profile, index);
      first = !first || process->run.fatal_signal == profile->run.fatal_signal ? process : first;
      count++;
    }
  if (first) {
    g_autofree char *end = describe_end(first),
                    *others = g_strdup_printf(", and %zu more on a signal", count - 1);
    g_autofree char *who = g_strdup_printf(" (pid %lu)", first->run.process_id);
    ADD_TEXT(details, "A process%s ended %s%s. What was live then has not necessarily leaked.",
             first->run.process_id ? who : "", end, count > 1 ? others : "");
  }
  const enum audience audience = analysis->options->audience;
  if (profile->run.flags & MEMPROF_RUN_LIVES_MISSING &&
      (profile->has_accesses || audience == FOR_PROGRAMS || audience == FOR_HTML) &&
      !is_unrecorded(profile) && !(profile->run.flags & MEMPROF_RUN_ATTACHED))
    ADD_TEXT(
        notes,
        "Lifetimes%s are missing: a process adds those of its live blocks only at a dump that it "
        "asks for, an exit through libc, or a signal that can be caught.",
        profile->has_accesses ? " and accesses" : "");
  if (profile->run.flags & MEMPROF_RUN_DAMAGED)
    ADD_TEXT(notes, "A process has overwritten part of what was recorded, so stacks are missing.");
}

static void note_missing_processes(GPtrArray *notes, const struct analysis *analysis) {
  if (analysis->profile->run.flags & MEMPROF_RUN_CHILDREN_LEFT_OUT)
    ADD_TEXT(notes, "%s",
             "The command started other processes, and --no-children or follow_children=0 left "
             "them out. A gate needs them, unless --process names the one to judge.");
  const GArray *missing = analysis->profile->missing;
  uint64_t example = 0, count = 0;
  bool were_all_seen = true; // Only a process that had the runtime has an identity.
  FOR_EACH_IN(missing, memprof_owed, process) {
    if (process->process_id)
      example = process->process_id, count++, were_all_seen &= process->identity != 0;
  }
  if (count)
    ADD_TEXT(
        notes,
        "%s began and left no profile here, such as pid %lu. It was killed, could not write, %s.",
        count_of(count, "program").text, example,
        were_all_seen ? "or is still running"
                      : "is still running, or was not seen: static, with ASan, or started without "
                        "our variables");
  if (analysis->profile->has_unfinished_run)
    ADD_TEXT(notes, "Processes may be missing: the `memprof run` that records them has not "
                    "finished. It is still running, or was killed.");
  else if (count < missing->len)
    ADD_TEXT(notes,
             "Processes may be missing. Either `memprof run` was killed or stopped, or lost track, "
             "or a program started one unseen: by `system` or `popen` without our "
             "variables, or by raw system calls, as Go does.");
}

static void note_figures(GPtrArray *notes, GPtrArray *details, const struct analysis *analysis) {
  const struct profile *profile = analysis->profile;
  const struct memprof_run *run = &profile->run;
  const struct view_options *options = analysis->options;
  if (run->sample_interval)
    ADD_TEXT(
        notes,
        "All figures are estimates, scaled up from one sample for each %s allocated, except for "
        "the "
        "resident total, mappings and pools. Samples cannot tell regrowth, or the extremes of size "
        "and lifetime.",
        bytes_in_words(run->sample_interval).text);
  if (run->flags & MEMPROF_RUN_BIASED_SAMPLES)
    ADD_TEXT(notes,
             "An older runtime took these samples. Its peak and temporary allocations read high.");
  if (run->flags & MEMPROF_RUN_ATTACHED && !is_from_inspections(profile, METRIC_LEAKED))
    ADD_TEXT(
        notes,
        "Blocks from before attaching are unseen, and %s was resident then. `memprof inspect PID` "
        "counts them. `memprof attach --inspect` adds them to the recording, and finds what "
        "is lost and retained.",
        bytes_in_words(run->resident_before).text);
  if (run->flags & MEMPROF_RUN_FOREIGN_ALLOCATOR)
    ADD_TEXT(
        notes,
        "A program has an allocator whose calls could not all be followed. Blocks are missing, "
        "and freed ones may seem live. One that is built in takes `memprof run` or `attach`, its "
        "symbols or debug file, and no inlining into its callers. One from dlopen must be in "
        "LD_PRELOAD. A library from dlmopen, or an allocator's function that memprof does not "
        "know, cannot be followed.");
  if (run->unjoined_threads)
    ADD_TEXT(
        details,
        "%s ended and never joined or detached, so what pthread_create keeps counts as leaked.",
        count_of(run->unjoined_threads, "thread").text);
  note_small_heap(details, analysis);
  if (!profile->has_extension)
    ADD_TEXT(notes,
             "A profile from LLVM's runtime lacks the peak, leaks, temporary allocations%s and the "
             "timeline, and does not say which stacks were cut.",
             profile->has_densities ? "" : ", access densities");
  else if (run->process_count > 1 && !is_unrecorded(profile) && !options->scopes &&
           !options->judges_only_lost)
    ADD_TEXT(
        details,
        "The peak is the sum of each process's own: what they would need if all peaked at once.");
  bool has_merge = false, has_several_runs = false;
  FOR_EACH_IN(profile->processes, process, process) {
    has_merge |= profile->has_extension && !process->run.process_id;
    has_several_runs |= process->run.run_id != profile_process(profile, 0)->run.run_id;
  }
  if (profile->processes->len > 1 && has_merge)
    ADD_TEXT(notes, "An input is itself a merge. If its sources are inputs too, they count twice.");
  else if (has_several_runs)
    ADD_TEXT(notes, "The inputs are from several runs, which are added up.");
  if (run->unrecorded_blocks)
    ADD_TEXT(notes, "The runtime could get no memory: %s of %s in all went unrecorded.",
             count_of(run->unrecorded_blocks, "block").text,
             bytes_in_words(run->unrecorded_bytes).text);
  if (analysis->totals.sum.figures.saturated_blocks && options->audience != FOR_A_GATE)
    ADD_TEXT(
        notes,
        "A histogram counter stops at 255, and did so in %s, whose accesses are too low. Build "
        "without histograms to count them all.",
        count_of(analysis->totals.sum.figures.saturated_blocks, "block").text);
  if (run->flags & MEMPROF_RUN_HISTOGRAMS_LEFT_OUT)
    ADD_TEXT(
        notes,
        "Some histograms are left out, since they are of very large blocks that were barely used.");
  if (analysis->uncounted_code.reach == REACHES_ANY_BLOCK)
    ADD_TEXT(
        notes,
        "Reads and writes in %s may be uncounted, so no block is reported as never read or barely "
        "touched.",
        analysis->uncounted_code.example);
  if (run->misuses)
    ADD_TEXT(
        notes,
        profile->pool_name
            ? "%s to this pool made no sense: an address that was unknown or already live, or an "
              "impossible size. The figures may be wrong by those blocks."
            : "%s to pools could not be recorded: with no name, past 64 names, or from a signal "
              "handler that interrupted another.",
        count_of(run->misuses, "call").text);
  for (size_t index = 0; index < profile->pools->len; index++) {
    const struct profile *pool = profile->pools->pdata[index];
    if (pool->run.misuses)
      ADD_TEXT(notes,
               "%s to the pool %s had an unknown or repeated address, or an impossible size.",
               count_of(pool->run.misuses, "call").text, printable_interned(pool->pool_name));
  }
  note_ends(notes, details, analysis);
  note_missing_processes(notes, analysis);
  if (run->flags & MEMPROF_RUN_REPLACED && !profile->options.drops_live_at_exec)
    ADD_TEXT(details,
             "A program called exec. It counts as a process of its own, and what it held then as "
             "never freed. To leave it out, omit the files named like PREFIX.PID.1 or .2.");
  if (run->flags & MEMPROF_RUN_UNFINISHED && !(run->flags & MEMPROF_RUN_ATTACHED) &&
      !is_unrecorded(profile))
    ADD_TEXT(notes,
             "This is a snapshot of a process that was still running, or was killed afterwards.");
  if (options->audience != FOR_A_GATE) { // A verdict itself mentions cut stacks where they matter.
    note_cut_stacks(notes, details, analysis);
    note_skipped_wrappers(details, analysis);
    note_wrapper(details, analysis);
  }
  if (analysis->unnamed_allocations)
    ADD_TEXT(notes,
             "%s went to %s, which may be any: there were too many names, or an input has none.",
             count_of(analysis->unnamed_allocations, "allocation").text, MEMPROF_OTHER_THREADS);
  if (has_stack_filters(options) && analysis->sites->len)
    ADD_TEXT(details, "Figures are only for stacks that match the filters.%s",
             options->audience == FOR_A_GATE || is_unrecorded(profile) ||
                     profile->scopes.has_own_peaks
                 ? ""
                 : " Their peak is what they held when the whole heap peaked.");
}

static void note_resident(GPtrArray *notes, GPtrArray *details, const struct analysis *analysis) {
  enum { NOTABLE_SLACK = 16 << 20 }; // Bytes. Any allocator has a few MiB of slack.
  const struct profile *profile = analysis->profile;
  const struct memprof_picture *rss_sample = profile_rss_sample(profile);
  if ((analysis->options->audience == FOR_A_GATE && !analysis->options->judges_resident) ||
      is_inspected(profile) || profile->scopes.has_own_peaks)
    return;
  if (!rss_sample) {
    if (profile->resident.is_recorded && !(profile->run.flags & MEMPROF_RUN_ATTACHED))
      ADD_TEXT(notes, "The resident memory is unknown: %s.", why_absent(profile, METRIC_MAPPED));
    return;
  }
  const uint64_t total = mp_rss_sample_total(rss_sample),
                 other = rss_sample->parts[MEMPROF_IN_OTHER];
  if (rss_sample->flags & MEMPROF_PICTURE_TOO_LOW)
    ADD_TEXT(notes, "The resident memory may have been higher than shown: a process %s.",
             profile->run.fatal_signal == SIGKILL
                 ? "was killed, and may have grown since its last sample"
                 : "ended suddenly, gave memory back unseen, or could not be read in /proc");
  if (profile->run.process_count > 1)
    ADD_TEXT(
        details,
        "Resident memory is the sum of each process's %s, so shared pages count once for each "
        "process. %s of it was shared; with each page divided among its sharers, the sum is %s.",
        rss_sample->flags & MEMPROF_PICTURE_AT_INSPECTION ? "own" : "highest",
        bytes_in_words(rss_sample->shared).text, bytes_in_words(rss_sample->proportional).text);
  if (rss_sample->flags & MEMPROF_PICTURE_OUR_ALLOCATOR &&
      rss_sample->parts[MEMPROF_IN_ALLOCATOR] >= NOTABLE_SLACK)
    ADD_TEXT(notes,
             "The linked runtime's allocator is ours, so its slack of %s is not the program's. For "
             "that, "
             "profile a plain build with `memprof run`.",
             bytes_in_words(rss_sample->parts[MEMPROF_IN_ALLOCATOR]).text);
  if (is_part_known(rss_sample, MEMPROF_IN_HEAP) && other >= NOTABLE_RESIDENT &&
      other > total / NOTABLE_SHARE_DIVISOR)
    ADD_TEXT(
        notes,
        "%s is resident in memory that was mapped by no call that we see, as Go's runtime does.",
        bytes_in_words(other).text);
}

// Whether `lost` and `retained` are both lower bounds, for the same reasons.
static bool are_bounds_alike(const struct profile *profile) {
  FOR_EACH_IN(profile->processes, process, process) {
    if (scan_outcome(&process->run, METRIC_LOST) != scan_outcome(&process->run, METRIC_RETAINED))
      return false;
  }
  return is_lower_bound(profile, METRIC_LOST) && is_lower_bound(profile, METRIC_RETAINED);
}

// Explains why a leak scan that was asked for gave no figure, or only a lower bound. Returns
// whether that is so.
static bool note_failed_scan(GPtrArray *notes, const struct analysis *analysis,
                             enum metric metric) {
  const struct profile *profile = analysis->profile;
  const struct process *first = NULL;
  size_t count = 0;
  bool was_asked_for = false;
  for (size_t index = profile->processes->len; index--;) {
    const uint64_t outcome = scan_outcome(&profile_process(profile, index)->run, metric);
    was_asked_for |= outcome != MEMPROF_MARKING_OFF;
    if (outcome != MEMPROF_MARKING_DONE)
      first = profile_process(profile, index), count++;
  }
  const bool is_partial = is_lower_bound(profile, metric);
  if (!is_partial && (!was_asked_for || metric_is_in(profile, metric) ||
                      analysis->options->audience == FOR_A_GATE))
    return false;
  g_autofree char *whose = first && first->run.process_id && count < profile->processes->len
                               ? g_strdup_printf(" That is so for %s of %u, such as pid %lu.%s",
                                                 count_of(count, "input").text,
                                                 profile->processes->len, first->run.process_id,
                                                 profile->has_lost_blocks || metric != METRIC_LOST
                                                     ? ""
                                                     : " The others lost nothing.")
                               : NULL;
  if (is_partial)
    ADD_TEXT(notes, "'%s' is a lower bound%s, since not every process has the figure: %s.%s",
             metrics[metric].name, are_bounds_alike(profile) ? ", as is 'retained'" : "",
             why_not_scanned(profile, metric), whose ?: "");
  else
    ADD_TEXT(notes, "The profile has no '%s' figure: %s.%s", metrics[metric].name,
             why_absent(profile, metric), whose ?: "");
  return true;
}

// The notes on the leak scan. Where `lost` is incomplete, `retained` is too, for the same reason.
static void note_leak_scan(GPtrArray *notes, const struct analysis *analysis) {
  const struct profile *profile = analysis->profile;
  if (!note_failed_scan(notes, analysis, METRIC_LOST) ||
      (is_lower_bound(profile, METRIC_RETAINED) && !are_bounds_alike(profile)))
    note_failed_scan(notes, analysis, METRIC_RETAINED);
  if (profile->lost_in_death_tests)
    ADD_TEXT(notes,
             "Children that crashed on purpose, as in a death test, had %s that nothing pointed "
             "to. That may have been in use, and is not counted as lost; --process PID shows it.",
             bytes_in_words(profile->lost_in_death_tests).text);
  else if (profile->run.fatal_signal == SIGABRT && profile->has_lost_blocks)
    ADD_TEXT(notes, "%s",
             "A process called abort(). Blocks that its interrupted functions were still using may "
             "count as lost, since a compiler discards pointers that are no longer needed.");
}

static void note_unused_suppressions(GPtrArray *notes, const struct analysis *analysis) {
  const GArray *patterns = analysis->options->suppressions;
  g_autoptr(GString) unused = g_string_new(NULL);
  for (size_t index = 0; patterns && analysis->suppression_matched && index < patterns->len;
       index++)
    if (!analysis->suppression_matched[index])
      g_string_append_printf(unused, "%sleak:%s", unused->len ? ", " : "",
                             g_array_index(patterns, struct suppression, index).text);
  if (unused->len)
    ADD_TEXT(notes, "These suppressions matched nothing that is lost: %s", unused->str);
}

static void note_stored_suppressions(GPtrArray *notes, const struct analysis *analysis) {
  const struct stored_effect *effect = &analysis->stored_effect;
  if (effect->suppressed)
    ADD_TEXT(notes,
             "The suppressions that are stored in the profile hide %s of lost blocks%s%s; "
             "--unsuppressed counts them.",
             bytes_in_words(effect->suppressed).text,
             effect->off_by ? ", as leak checking was turned off by " : "", effect->off_by ?: "");
  if (effect->mistake)
    ADD_TEXT(notes, "Some suppressions could not be read, and do not apply: %s", effect->mistake);
}

static void note_cut_retainers(GPtrArray *notes, const struct analysis *analysis) {
  uint32_t depth = 0;
  for (size_t number = 0; number < analysis->profile->retainers->len; number++) {
    const struct retainer *retainer = profile_retainer(analysis->profile, number);
    if (retainer->whole)
      depth = MAX(depth, profile_stack(analysis->profile, retainer->subject - 1)->depth);
  }
  if (depth && analysis->retained)
    ADD_TEXT(notes,
             "For what is retained, stacks are told apart by their innermost %s: with more, too "
             "many sequences of them lead to the blocks.",
             count_of(depth, "frame").text);
}

// After attaching, new blocks that replace unseen old ones cannot be told from growth. That is
// a detail if the RSS rose about as much as the sites.
static void note_turnover(GPtrArray *notes, GPtrArray *details, const struct analysis *analysis) {
  const struct growth *growth = analysis->growth;
  if (!growth || !growth->rise || !(analysis->profile->run.flags & MEMPROF_RUN_ATTACHED))
    return;
  const struct rss_growth *rss = ((const struct series *)growth->series->pdata[0])->rss;
  const struct words resident =
      rss ? words_of(", and the RSS by %s%s", rss->total.rise < growth->rise / 2 ? "only " : "",
                     bytes_in_words(rss->total.rise).text)
          : words_of("%s", "");
  ADD_TEXT(rss && rss->total.rise >= growth->rise / 10 * 9 ? details : notes,
           "The growing sites rose by %s%s. New blocks that replace those from before attaching, "
           "as in a full cache, look like growth until all are replaced.",
           bytes_in_words(growth->rise).text, resident.text);
}

// Says which options had no effect.
static void note_options(GPtrArray *notes, const struct analysis *analysis) {
  if (has_stack_filters(analysis->options) && !analysis->sites->len)
    ADD_TEXT(notes, "No stack matches the filters. For part of a name, use '*part*'.");
  note_unused_suppressions(notes, analysis);
  for (size_t index = 0; analysis->unused_binaries && index < analysis->unused_binaries->len;
       index++) {
    const struct elf_file *file = analysis->unused_binaries->pdata[index];
    ADD_TEXT(notes, "%s is not used: its build id %.12s is not in the profile.",
             printable_interned(file->path), file->build_id);
  }
}

// Says what is missing for names. Missing debug information is a detail if the largest site has a
// name all the same.
static void note_symbols(GPtrArray *notes, GPtrArray *details, const struct analysis *analysis) {
  const struct symbols *symbols = &analysis->symbols;
  const struct site *site =
      notes == details ? NULL : top_site(analysis, usual_metric(analysis->profile));
  const bool has_name = site && analysis_call(analysis, site->call)->full_name;
  // A gate for leaks alone reads no DWARF for a process without any, so it cannot tell what is
  // missing.
  const bool has_read_dwarf =
      analysis->options->audience != FOR_A_GATE || !analysis->options->places.trusts_carried_names;
  for (size_t index = 0; index < symbols->notes->len; index++) {
    const char *note = symbols->notes->pdata[index];
    if (has_read_dwarf || note != symbols->without_lines)
      g_ptr_array_add(has_name && note == symbols->without_lines ? details : notes, g_strdup(note));
  }
}

static void add_notes(GPtrArray *notes, GPtrArray *details, const struct analysis *analysis) {
  note_inspection(notes, analysis);
  note_kept_inspection(notes, analysis->profile);
  note_missing_waste(notes, analysis->profile);
  note_memory_limit(notes, analysis->profile);
  note_turnover(notes, details, analysis);
  note_symbols(notes, details, analysis);
  note_generated_code(notes, analysis);
  note_leak_scan(notes, analysis);
  note_idle(notes, analysis);
  note_stored_suppressions(notes, analysis);
  note_cut_retainers(details, analysis);
  note_scopes(notes, analysis);
  note_figures(notes, details, analysis);
  note_resident(notes, details, analysis);
  note_options(notes, analysis);
}

GPtrArray *notes_of(const struct analysis *analysis) {
  GPtrArray *notes = g_ptr_array_new_with_free_func(g_free);
  add_notes(notes, notes, analysis);
  return notes;
}

GPtrArray *important_notes_of(const struct analysis *analysis) {
  GPtrArray *notes = g_ptr_array_new_with_free_func(g_free);
  g_autoptr(GPtrArray) details = g_ptr_array_new_with_free_func(g_free);
  add_notes(notes, details, analysis);
  return notes;
}

GPtrArray *notes_on_options(const struct analysis *analysis) {
  GPtrArray *notes = g_ptr_array_new_with_free_func(g_free);
  note_options(notes, analysis);
  return notes;
}

GPtrArray *notes_of_both(const struct analysis *const analyses[SIDES]) {
  if (!analyses[BEFORE])
    return notes_of(analyses[AFTER]);
  g_autoptr(GPtrArray) old = notes_of(analyses[BEFORE]), new = notes_of(analyses[AFTER]);
  GPtrArray *const own[SIDES] = {old, new};
  GPtrArray *notes = g_ptr_array_new_with_free_func(g_free);
  for (enum side side = 0; side < SIDES; side++) {
    for (size_t index = 0; index < own[side]->len; index++) {
      const char *note = own[side]->pdata[index];
      if (!g_ptr_array_find_with_equal_func(own[!side], note, g_str_equal, NULL))
        g_ptr_array_add(notes, g_strconcat(side == BEFORE ? "(old) " : "(new) ", note, NULL));
      else if (side == AFTER)
        g_ptr_array_add(notes, g_strdup(note));
    }
  }
  if (metric_is_in(analyses[BEFORE]->profile, METRIC_IDLE) &&
      metric_is_in(analyses[AFTER]->profile, METRIC_IDLE) &&
      !metric_is_comparable(analyses[BEFORE]->profile, analyses[AFTER]->profile, METRIC_IDLE))
    ADD_TEXT(notes, "%s",
             "'idle' cannot be compared, since the two runs had different --idle times.");
  uint64_t before = analyses[BEFORE]->profile->run.process_count;
  uint64_t after = analyses[AFTER]->profile->run.process_count;
  if (before != after)
    g_ptr_array_add(notes, g_strdup_printf("The sides sum different numbers of processes: %lu old "
                                           "and %lu new. Is an earlier run in one of the folders?",
                                           before, after));
  if (is_inspected(analyses[BEFORE]->profile) != is_inspected(analyses[AFTER]->profile))
    ADD_TEXT(notes, "Only one side is an inspection. It counts rounded sizes where a recording "
                    "counts requested ones, and its blocks have no sites to compare.");
  g_autoptr(GArray) pairs = pair_sites(analyses);
  size_t in_doubt = 0;
  for (size_t index = 0; index < pairs->len; index++)
    in_doubt += g_array_index(pairs, struct site_pair, index).is_in_doubt;
  if (in_doubt)
    g_ptr_array_add(notes,
                    g_strdup_printf("%s cannot be paired and %s not ranked: the builds differ, "
                                    "and one has no names or lines. The totals include them.",
                                    count_of(in_doubt, "site").text, in_doubt == 1 ? "is" : "are"));
  return notes;
}
