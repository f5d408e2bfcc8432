#include "views/notes.h"

#include "support/text.h"

#include <string.h>

enum { PROCESSES_SHOWN = 3, COMMAND_WIDTH = 120 };

#define ADD(list, ...) g_ptr_array_add(list, g_strdup_printf(__VA_ARGS__))

static void note_cut_stacks(struct analysis *analysis) {
  const struct totals *totals = &analysis->totals;
  uint64_t all = totals->values[METRIC_ALLOCATIONS];
  if (totals->too_deep_allocations)
    ADD(analysis->notes,
        "The stacks of %s (%s) were cut at %lu frames. Raise malloc_context_size, or "
        "`memprof run --depth`, to see their outer callers.",
        count_of(totals->too_deep_allocations, "allocation").text,
        share_in_words(totals->too_deep_allocations, all).text, analysis->profile->run.depth_limit);
  if (totals->broken_allocations)
    ADD(analysis->notes,
        "The stacks of %s (%s) were cut at code with neither unwind tables nor a frame pointer, "
        "such as some JITs'.",
        count_of(totals->broken_allocations, "allocation").text,
        share_in_words(totals->broken_allocations, all).text);
}

static void note_wrapper(struct analysis *analysis) {
  g_autoptr(GPtrArray) busiest = rank_sites(analysis, METRIC_ALLOCATIONS, 1);
  const struct site *site = busiest->len ? busiest->pdata[0] : NULL;
  if (!site || site->stack_count == 1)
    return;
  const struct call *call = analysis_call(analysis, site->call);
  const char *name = call->name;
  g_autofree char *quoted = g_shell_quote(name);
  if (!call->full_name)
    ADD(analysis->notes,
        "%s has no name without its debug file (a -dbgsym package, or --search). --skip '*+0x*' "
        "names sites by the nearest caller that has one.",
        name);
  else if (strstr(name, "alloc") || strstr(name, "Alloc"))
    ADD(analysis->notes, "If %s only wraps malloc, --skip %s names sites by its callers.", name,
        quoted);
}

static bool has_merged_input(const struct profile *profile) {
  for (size_t index = 0; profile->has_extension && index < profile->processes->len; index++)
    if (!g_array_index(profile->processes, struct process, index).id)
      return true;
  return false;
}

static bool has_several_runs(const struct profile *profile) {
  const struct process *processes = (const struct process *)profile->processes->data;
  for (size_t index = 1; index < profile->processes->len; index++)
    if (processes[index].run_id != processes->run_id)
      return true;
  return false;
}

// Names the process with the most memory that the heap does not explain.
static void note_small_heap(struct analysis *analysis) {
  const uint64_t least_rest = 16 << 20, largest_share = 3; // As a divisor.
  const GArray *processes = analysis->profile->processes;
  const struct process *worst = NULL;
  for (size_t index = 0; index < processes->len; index++) {
    const struct process *process = &g_array_index(processes, struct process, index);
    uint64_t resident = process->peak_resident_size;
    if (process->peak_bytes < resident / largest_share &&
        resident - process->peak_bytes >= least_rest &&
        (!worst || resident > worst->peak_resident_size))
      worst = process;
  }
  if (!worst)
    return;
  g_autofree char *whose =
      processes->len > 1 && worst->id ? g_strdup_printf(" in pid %lu", worst->id) : NULL;
  ADD(analysis->notes,
      "The heap's peak of %s is only %s of the peak RSS of %s%s. No figure or budget covers the "
      "rest: mappings, code, stacks, the allocator's slack and the profiler.",
      bytes_in_words(worst->peak_bytes).text,
      share_in_words(worst->peak_bytes, worst->peak_resident_size).text,
      bytes_in_words(worst->peak_resident_size).text, whose ?: "");
}

void add_notes_on_figures(struct analysis *analysis) {
  const struct profile *profile = analysis->profile;
  const struct memprof_run *run = &profile->run;
  const struct view_options *options = analysis->options;
  GPtrArray *notes = analysis->notes;
  if (run->sample_interval)
    ADD(notes,
        "All figures are estimates, scaled up from one sample for each %s allocated. Samples "
        "cannot tell regrowth, or the extremes of size and lifetime.",
        bytes_in_words(run->sample_interval).text);
  if (run->flags & MEMPROF_RUN_BIASED_SAMPLES)
    ADD(notes,
        "An older runtime took these samples. Its peak and temporary allocations read high.");
  if (run->flags & MEMPROF_RUN_FOREIGN_ALLOCATOR)
    ADD(notes, "A program has its own malloc, or a library in front of the runtime has. Its blocks "
               "were not seen. Link the allocator as a shared library, or leave it out.");
  if (run->unjoined_threads)
    ADD(notes,
        "%s ended and never joined or detached, so what pthread_create keeps counts as leaked.",
        count_of(run->unjoined_threads, "thread").text);
  note_small_heap(analysis);
  if (!profile->has_extension)
    ADD(notes,
        "A profile from LLVM's runtime lacks the peak, leaks, temporary allocations%s and the "
        "timeline, and does not say which stacks were cut.",
        profile->has_densities ? "" : ", access densities");
  else if (run->process_count > 1)
    ADD(notes,
        "The peak is the sum of each process's own: what they would need if all peaked at once.");
  if (profile->processes->len > 1 && has_merged_input(profile))
    ADD(notes, "An input is itself a merge. If its sources are inputs too, they count twice.");
  else if (has_several_runs(profile))
    ADD(notes, "The inputs are from several runs, which are added up.");
  if (run->unrecorded_blocks)
    ADD(notes, "The runtime ran out of memory: %s of %s in all went unrecorded.",
        count_of(run->unrecorded_blocks, "block").text, bytes_in_words(run->unrecorded_bytes).text);
  if (run->fatal_signal)
    ADD(notes,
        "A process ended on signal %lu (%s), so what was live then has not necessarily leaked.",
        run->fatal_signal, g_strsignal((int)MIN(run->fatal_signal, 128)));
  if (run->flags & MEMPROF_RUN_REPLACED)
    ADD(notes, "A program called exec. It counts as a process of its own, and what it held then as "
               "never freed. To leave it out, omit the files named like PREFIX.PID.1.");
  if (run->flags & MEMPROF_RUN_UNFINISHED)
    ADD(notes, "This is a snapshot of a process that was still running, or was killed afterwards.");
  note_cut_stacks(analysis);
  note_wrapper(analysis);
  if (options->functions || options->files || options->modules)
    ADD(notes, analysis->sites->len
                   ? "Figures are only for stacks that match the filters."
                   : "No stack matches the filters. For part of a name, use '*part*'.");
}

static char *short_command(const struct process *process) {
  g_autofree char *command = printable(process->command ?: "(command unknown)");
  if (g_utf8_strlen(command, -1) <= COMMAND_WIDTH)
    return g_steal_pointer(&command);
  *g_utf8_offset_to_pointer(command, COMMAND_WIDTH) = '\0';
  return g_strconcat(command, " ...", NULL);
}

static int higher_peak_first(const void *left, const void *right) {
  const struct process *first = left, *second = right;
  return (first->peak_bytes < second->peak_bytes) - (first->peak_bytes > second->peak_bytes);
}

#define ROW(label, ...) (ADD(rows, "%s", label), ADD(rows, __VA_ARGS__))

static void summarize_processes(GPtrArray *rows, const struct profile *profile) {
  g_autoptr(GArray) processes = g_array_copy(profile->processes);
  g_array_sort(processes, higher_peak_first);
  if (profile->run.process_count > 1)
    ROW("Processes", "%s", count_in_words(profile->run.process_count).text);
  for (size_t index = 0; profile->has_extension && index < MIN(processes->len, PROCESSES_SHOWN);
       index++) {
    const struct process *process = &g_array_index(processes, struct process, index);
    g_autofree char *command = short_command(process);
    if (processes->len == 1)
      ROW("Command", "%s", command);
    else
      ROW("", "peak %s in pid %lu: %s", bytes_in_words(process->peak_bytes).text, process->id,
          command);
  }
}

GPtrArray *summarize(const struct analysis *analysis) {
  const struct profile *profile = analysis->profile;
  const struct totals *totals = &analysis->totals;
  const uint64_t *values = totals->values;
  const char *about = profile->run.sample_interval ? "~" : "";
  GPtrArray *rows = g_ptr_array_new_with_free_func(g_free);
  summarize_processes(rows, profile);
  if (profile->has_extension) {
    g_autofree char *when =
        profile->run.process_count > 1
            ? g_strdup("summed over the processes")
            : g_strdup_printf("at %s of %s", time_in_words((double)profile->run.peak_time).text,
                              time_in_words((double)profile->run.duration).text);
    ROW("Peak heap", "%s%s in %s, %s (peak RSS %s with the profiler)", about,
        bytes_in_words(values[METRIC_PEAK]).text,
        count_of(totals->sum.figures.peak_blocks, "block").text, when,
        bytes_in_words(profile->run.peak_resident_size).text);
  }
  ROW("Allocated", "%s%s in %s, from %s", about, bytes_in_words(values[METRIC_BYTES]).text,
      count_of(values[METRIC_ALLOCATIONS], "allocation").text,
      count_of(analysis->sites->len, analysis->options->by_stack ? "stack" : "site").text);
  if (profile->has_extension) {
    ROW("Temporary", "%s%s (%s) freed before the next was made", about,
        count_of(values[METRIC_TEMPORARY], "allocation").text,
        share_in_words(values[METRIC_TEMPORARY], values[METRIC_ALLOCATIONS]).text);
    ROW(profile->run.flags & MEMPROF_RUN_UNFINISHED ? "Live now" : "Live at exit", "%s%s in %s",
        about, bytes_in_words(values[METRIC_LEAKED]).text,
        count_of(totals->leaked_blocks, "block").text);
    if (totals->kept_blocks)
      ROW("", "besides %s in %s that libc and libstdc++ keep on purpose",
          bytes_in_words(totals->kept_bytes).text, count_of(totals->kept_blocks, "block").text);
  }
  if (profile->has_accesses)
    ROW("Accesses", "%s", count_in_words(values[METRIC_ACCESSES]).text);
  return rows;
}
