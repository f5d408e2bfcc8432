#include "views/inspection.h"

#include "support/text.h"
#include "views/resident.h"
#include "views/types.h"

#define ROW(label, ...) (ADD_TEXT(rows, "%s", label), ADD_TEXT(rows, __VA_ARGS__))

enum { BINS_IN_HTML = 8 }; // The HTML report lists them in its summary, which should stay short.

// A bin on each side of a comparison. A single profile is compared with nothing.
struct bin_pair {
  struct memprof_bin sides[SIDES];
};

static uint64_t distance(uint64_t first, uint64_t second) {
  return MAX(first, second) - MIN(first, second);
}

// How much a bin has changed, by which bins are ranked.
static uint64_t change_of(const struct bin_pair *pair) {
  const struct memprof_bin *before = &pair->sides[BEFORE], *after = &pair->sides[AFTER];
  return saturating_add(distance(before->used, after->used), distance(before->free, after->free))
             ?: distance(before->returnable, after->returnable);
}

static int larger_change_first(const void *left, const void *right) {
  return COMPARE(change_of(right), change_of(left));
}

// The bins that differ, most changed first. `before` may be NULL. Both sides of a pair have the
// names.
static GArray *rank_bins(const struct profile *before, const struct profile *after) {
  const GArray *const bins[SIDES] = {before ? before->inspection.bins : NULL,
                                     after->inspection.bins};
  const size_t names_size = offsetof(struct memprof_bin, used);
  GArray *pairs = g_array_new(FALSE, FALSE, sizeof(struct bin_pair));
  struct index index = {0};
  for (enum side side = 0; side < SIDES; side++)
    for (size_t number = 0; bins[side] && number < bins[side]->len; number++) {
      const struct memprof_bin *bin = &g_array_index(bins[side], struct memprof_bin, number);
      struct bin_pair empty = {0};
      memcpy(&empty.sides[BEFORE], bin, names_size);
      empty.sides[AFTER] = empty.sides[BEFORE];
      const uint32_t place = index_intern(&index, pairs, &empty, names_size);
      g_array_index(pairs, struct bin_pair, place).sides[side] = *bin;
    }
  index_clear(&index);
  g_array_sort(pairs, larger_change_first);
  while (pairs->len && !change_of(&g_array_index(pairs, struct bin_pair, pairs->len - 1)))
    g_array_set_size(pairs, pairs->len - 1);
  return pairs;
}

// The bin's name, such as "glibc arena 3".
static const char *bin_name(const struct memprof_bin *bin) {
  g_autofree char *name = g_strconcat(bin->allocator, *bin->allocator ? " " : "", bin->name, NULL);
  return printable_interned(name);
}

// Appends a summary row with the bin's three figures.
static void summarize_bin(GPtrArray *rows, const char *name, const struct memprof_bin *bin) {
  ROW("", "%s: %s used, %s free, of which %s is returnable", name, bytes_in_words(bin->used).text,
      bytes_in_words(bin->free).text, bytes_in_words(bin->returnable).text);
}

// Appends the allocator's row. The text report has a table for the bins, so only the HTML report
// gets them here.
static void summarize_allocator(GPtrArray *rows, const struct analysis *analysis) {
  const struct profile *profile = analysis->profile;
  const char *unknown_version = profile->inspection.facts.unknown_version;
  if (*profile->run.allocator)
    ROW("Allocator", "%s", printable_interned(profile->run.allocator));
  if (*unknown_version)
    ROW(*profile->run.allocator ? "" : "Allocator", "%s, of an unknown version",
        printable_interned(unknown_version));
  else if (!*profile->run.allocator)
    ROW("Allocator", "unknown");
  if (analysis->options->audience != FOR_HTML || !profile->inspection.bins)
    return;
  g_autoptr(GArray) ranking = rank_bins(NULL, profile);
  const struct memprof_bin total = inspection_bin_total(&profile->inspection);
  for (size_t index = 0; index < MIN(ranking->len, BINS_IN_HTML); index++) {
    const struct memprof_bin *bin = &g_array_index(ranking, struct bin_pair, index).sides[AFTER];
    summarize_bin(rows, bin_name(bin), bin);
  }
  if (ranking->len > 1)
    summarize_bin(rows, "in all", &total);
}

void summarize_inspection(GPtrArray *rows, const struct analysis *analysis) {
  const struct profile *profile = analysis->profile;
  const struct memprof_inspection *facts = &profile->inspection.facts;
  if (facts->flags & MEMPROF_INSPECTED_UNCOPIED && facts->process_count == 1)
    ROW("Inspected", "a running process, which could not be copied");
  else if (facts->flags & MEMPROF_INSPECTED_PROCESS)
    ROW("Inspected", "%s, stopped for %s%s",
        facts->process_count > 1 ? "running processes" : "a running process",
        facts->process_count > 1 ? "at most " : "",
        time_in_words((double)facts->stopped_time / 1000).text);
  if (facts->flags & MEMPROF_INSPECTED_CORE)
    ROW(facts->flags & MEMPROF_INSPECTED_PROCESS ? "" : "Inspected", "a %score file",
        facts->flags & MEMPROF_INSPECTED_TRUNCATED ? "truncated " : "");
  summarize_allocator(rows, analysis);
  if (!is_unrecorded(profile))
    return;
  g_autoptr(GPtrArray) resident = describe_resident(profile);
  for (size_t index = 0; !has_filters(analysis->options) && index < resident->len; index++)
    ROW(index ? "" : "Resident", "%s", (const char *)resident->pdata[index]);
  if (metric_is_in(profile, METRIC_LEAKED))
    ROW("Live heap", "%s%s in %s",
        doubt_about_inspection(profile, METRIC_LEAKED) ? "at least " : "",
        bytes_in_words(analysis->totals.values[METRIC_LEAKED]).text,
        count_of(analysis->totals.leaked_blocks, "block").text);
  else
    ROW("Live heap", "unknown");
  if (facts->cached && !has_filters(analysis->options))
    ROW("", "and %s free in thread caches, which the allocator's own statistics count as in use",
        bytes_in_words(facts->cached).text);
}

// One figure of a table of bins: an amount, or its change.
static struct words bin_figure(bool is_change, uint64_t before, uint64_t after) {
  return !is_change        ? bytes_in_words(after)
         : before == after ? words_of("%s", "")
                           : change_in_words(METRIC_LEAKED, before, after);
}

static void print_bin(const struct terminal *terminal, const char *name,
                      const struct bin_pair *pair, bool is_change) {
  const struct memprof_bin *before = &pair->sides[BEFORE], *after = &pair->sides[AFTER];
  fprintf(terminal->stream, "%12s %12s %12s  %s\n",
          bin_figure(is_change, before->used, after->used).text,
          bin_figure(is_change, before->free, after->free).text,
          bin_figure(is_change, before->returnable, after->returnable).text, name);
}

// Prints the bins, or with `before` their changes.
static void print_table(const struct terminal *terminal, const struct profile *before,
                        const struct profile *after, size_t top) {
  g_autoptr(GArray) ranking = rank_bins(before, after);
  if (!ranking->len)
    return;
  print_heading(terminal, before ? "Allocator's memory: changes" : "Allocator's memory");
  fprintf(terminal->stream, "%12s %12s %12s\n", "used", "free", "returnable");
  const size_t shown = top ? MIN(top, ranking->len) : ranking->len;
  for (size_t index = 0; index < shown; index++) {
    const struct bin_pair *pair = &g_array_index(ranking, struct bin_pair, index);
    print_bin(terminal, bin_name(&pair->sides[AFTER]), pair, before);
  }
  struct bin_pair total = {.sides[AFTER] = inspection_bin_total(&after->inspection)};
  if (before)
    total.sides[BEFORE] = inspection_bin_total(&before->inspection);
  g_autofree char *name = shown < ranking->len
                              ? g_strdup_printf("in all, with %s more; see --top",
                                                count_in_words(ranking->len - shown).text)
                              : g_strdup("in all");
  if (ranking->len > 1)
    print_bin(terminal, name, &total, before);
}

void print_bins(const struct terminal *terminal, const struct profile *profile, size_t top) {
  print_table(terminal, NULL, profile, top);
}

void print_bin_changes(const struct terminal *terminal,
                       const struct analysis *const analyses[SIDES], size_t top) {
  if (analyses[BEFORE]->profile->inspection.bins && analyses[AFTER]->profile->inspection.bins &&
      !has_filters(analyses[AFTER]->options))
    print_table(terminal, analyses[BEFORE]->profile, analyses[AFTER]->profile, top);
}

// Says what a grouping by type or size cannot know.
static void note_grouping(GPtrArray *notes, const struct analysis *analysis) {
  const struct view_options *options = analysis->options;
  const enum grouping grouping = options->label_frames ?: options->grouping;
  bool has_range = false;
  note_types(notes, analysis);
  if (grouping != BY_SIZE)
    return;
  FOR_EACH_STACK(stack, analysis) {
    const struct label label = analysis->labels[stack];
    has_range |= label.min_size < label.max_size;
  }
  if (has_range)
    ADD_TEXT(notes,
             "Where only the least and the greatest size of a stack's blocks are known, they "
             "all count under that range.");
  if (analysis->profile->run.sample_interval)
    ADD_TEXT(notes, "Samples cannot tell the sizes of a stack's blocks, so those are unknown.");
}

// Says what the inspection could not see.
static void note_gaps(GPtrArray *notes, const struct profile *profile) {
  const struct memprof_inspection *facts = &profile->inspection.facts;
  if (*facts->unknown_version)
    ADD_TEXT(notes, "This version of %s is unknown to memprof, so its blocks are not counted.",
             printable_interned(facts->unknown_version));
  if (facts->flags & MEMPROF_INSPECTED_UNCOPIED)
    ADD_TEXT(notes, "The process could not be stopped or copied, so only the parts of its RSS are "
                    "known. `memprof inspect` printed the reason.");
  else if (facts->flags & MEMPROF_INSPECTED_UNKNOWN_HEAP)
    ADD_TEXT(notes, "The heap could not be walked, so what is live, lost or retained is unknown.");
  if (facts->flags & MEMPROF_INSPECTED_TRUNCATED)
    ADD_TEXT(notes,
             "The core file is truncated. Check the limit on its size (ulimit -c, or "
             "ProcessSizeMax for systemd-coredump) and the free space where it was written.");
  if (facts->unwalked)
    ADD_TEXT(notes,
             "%s of the heap could not be walked, %s. The blocks there are not counted, and "
             "nothing that they point to counts as lost.",
             bytes_in_words(facts->unwalked).text,
             facts->flags & MEMPROF_INSPECTED_BUSY ? "since a thread was inside the allocator"
                                                   : "being corrupt or missing");
  if (facts->unreadable)
    ADD_TEXT(notes, "%s of memory that may hold pointers could not be read.",
             bytes_in_words(facts->unreadable).text);
  if (facts->flags & MEMPROF_INSPECTED_CORE && profile->has_lost_blocks && !facts->unreached_blocks)
    ADD_TEXT(notes, "A core lacks the pointers that the kernel held, so a block that only an epoll "
                    "set points to counts as lost.");
  if (facts->unreached_blocks && facts->flags & MEMPROF_INSPECTED_WITH_GAP)
    ADD_TEXT(notes,
             "No pointer was found to %s in %s. But the process points to memory that is not in "
             "the core, and gcore leaves out mappings with MADV_DONTDUMP. To list the leaks, "
             "inspect the running process.",
             bytes_in_words(facts->unreached_bytes).text,
             count_of(facts->unreached_blocks, "block").text);
  else if (facts->unreached_blocks && facts->flags & MEMPROF_INSPECTED_CORE)
    ADD_TEXT(notes,
             "No pointer was found to %s in %s. That memory is lost unless an epoll set leads to "
             "it, and a core lacks those. To list the leaks, inspect the running process.",
             bytes_in_words(facts->unreached_bytes).text,
             count_of(facts->unreached_blocks, "block").text);
  else if (facts->unreached_blocks)
    ADD_TEXT(notes,
             "No pointer was found to %s in %s. That memory is lost unless a register of a waiting "
             "thread leads to it. %s not stopped, since a stop may restart a timeout; to allow "
             "that and list the leaks, add --restart-timeouts.",
             bytes_in_words(facts->unreached_bytes).text,
             count_of(facts->unreached_blocks, "block").text,
             facts->threads_without_registers > 1 ? "Such threads were" : "One thread was");
  else if (facts->threads_without_registers && profile->run.marking != MEMPROF_MARKING_DONE)
    ADD_TEXT(notes, "The registers of %s%s are unknown.%s",
             facts->flags & MEMPROF_INSPECTED_CORE ? "at least " : "",
             count_of(facts->threads_without_registers, "thread").text,
             facts->flags & MEMPROF_INSPECTED_PROCESS
                 ? " A thread is not stopped if that would restart its timeout; allow it with "
                   "--restart-timeouts."
                 : "");
}

void note_inspection(GPtrArray *notes, const struct analysis *analysis) {
  const struct profile *profile = analysis->profile;
  note_grouping(notes, analysis);
  if (!is_inspected(profile))
    return;
  note_gaps(notes, profile);
  if (profile->inspection.facts.process_count < profile->run.process_count)
    ADD_TEXT(notes, "Only some inputs are inspections. A figure that any input lacks is left out.");
  if (profile->inspection.facts.flags & MEMPROF_INSPECTED_UNKNOWN_HEAP ||
      analysis->options->audience == FOR_A_GATE)
    return;
  if (is_unrecorded(profile))
    ADD_TEXT(notes, "Blocks were not recorded, so they are named by type or by size, as the "
                    "allocator rounds it. For stacks, the peak and growth, use `memprof attach` or "
                    "`memprof run`.");
  else
    ADD_TEXT(notes, "Blocks from before attaching are named by type or by size, as the "
                    "allocator rounds it. They count only as live, lost and retained.");
}

bool is_from_inspections(const struct profile *profile, enum metric metric) {
  const struct memprof_inspection *facts = &profile->inspection.facts;
  return is_inspected(profile) && facts->process_count >= profile->run.process_count &&
         is_of_live_blocks(metric) && !(facts->flags & MEMPROF_INSPECTED_UNKNOWN_HEAP);
}

const char *doubt_about_inspection(const struct profile *profile, enum metric metric) {
  const struct memprof_inspection *facts = &profile->inspection.facts;
  if (is_inspected(profile) && metric == METRIC_MAPPED)
    return "an inspection has the RSS of one moment, and not the highest";
  if (!is_of_live_blocks(metric))
    return NULL;
  if (*facts->unknown_version)
    return "an allocator is of an unknown version, so its blocks are unseen";
  if (metric == METRIC_RETAINED && facts->unreached_blocks)
    return "the registers of a waiting thread may retain more";
  if (facts->unwalked)
    return "part of the heap could not be walked";
  return facts->flags & MEMPROF_INSPECTED_TRUNCATED ? "the core file is truncated" : NULL;
}

const char *why_unjudgeable(const struct analysis *analysis, bool has_function, bool is_resident) {
  if (!is_inspected(analysis->profile))
    return NULL;
  struct view_options others = *analysis->options;
  others.types = NULL;
  if (has_function || has_filters(&others))
    return "the blocks that an inspection finds have no stack or thread, so only budgets for the "
           "whole process or for a type apply";
  return is_resident && !profile_rss_sample(analysis->profile)
             ? "the profile has no 'resident' figure: the inspection could not tell it"
             : NULL;
}
