// Writes the format of Valgrind's massif. Each point of the timeline is a snapshot with a tree of
// its largest stacks, and the peak has a tree of all stacks.

#include "export/formats.h"
#include "support/text.h"
#include "views/metric_words.h"
#include "views/resident.h"

// Branches below this share of a snapshot are summed, as massif itself does at 1%.
enum { THRESHOLD_DIVISOR = 10000 };

// Viewers take a # for the start of a comment.
#define COMMENT "#"

struct path {
  GArray *calls;
  uint64_t bytes;
};

static void clear_path(void *path) { g_array_unref(((struct path *)path)->calls); }

struct tree {
  FILE *stream;
  const struct analysis *analysis;
  uint64_t threshold;
};

struct branch {
  const struct path *paths;
  size_t count;
  uint64_t bytes;
};

static uint32_t place_at(const struct analysis *analysis, const struct path *path, size_t depth) {
  const uint32_t *calls = (const uint32_t *)path->calls->data;
  return depth < path->calls->len ? analysis->call_roles[calls[depth]].place : NONE;
}

static int compare_paths(const void *left, const void *right, void *analysis) {
  for (size_t depth = 0;; depth++) {
    uint32_t first = place_at(analysis, left, depth), second = place_at(analysis, right, depth);
    if (first != second || first == NONE)
      return (first > second) - (first < second);
  }
}

static int heavier_first(const void *left, const void *right) {
  const struct branch *first = left, *second = right;
  return (first->bytes < second->bytes) - (first->bytes > second->bytes);
}

static void print_label(const struct tree *tree, uint32_t number) {
  const struct call *call = analysis_call(tree->analysis, number);
  fprintf(tree->stream, "0x%lX: ",
          call->is_label ? 0 : profile_frame(tree->analysis->profile, call->frame)->address);
  print_without(tree->stream, call->name, COMMENT);
  fputs(call->file ? " (" : " (in ", tree->stream);
  print_without(tree->stream, call->file ? base_name(call->file) : call->module, COMMENT);
  fprintf(tree->stream, call->file ? ":%d)\n" : ")\n", call->line);
}

// The paths of `node` agree on their first `depth` calls.
static void print_node(const struct tree *tree, struct branch node, size_t depth) {
  g_autoptr(GArray) branches = g_array_new(FALSE, FALSE, sizeof(struct branch));
  uint64_t rest = node.bytes;
  size_t small = 0;
  for (size_t at = 0; at < node.count;) {
    struct branch branch = {node.paths + at, 0, 0};
    uint32_t place = place_at(tree->analysis, branch.paths, depth);
    for (; at < node.count && place_at(tree->analysis, node.paths + at, depth) == place;
         at++, branch.count++)
      add_to(&branch.bytes, node.paths[at].bytes);
    if (place != NONE && branch.bytes > tree->threshold)
      g_array_append_val(branches, branch), rest -= MIN(rest, branch.bytes);
    else
      small++;
  }
  g_array_sort(branches, heavier_first);
  bool has_rest = rest && (branches->len || !depth);

  fprintf(tree->stream, "%*sn%u: %lu ", (int)depth, "", branches->len + has_rest, node.bytes);
  if (depth)
    print_label(tree, g_array_index(node.paths->calls, uint32_t, depth - 1));
  else
    fputs("(heap allocation functions) malloc/new/new[], --alloc-fns, etc.\n", tree->stream);
  for (size_t index = 0; index < branches->len; index++)
    print_node(tree, g_array_index(branches, struct branch, index), depth + 1);
  if (has_rest)
    fprintf(tree->stream, "%*sn0: %lu in %zu places, all below massif's threshold (0.01%%)\n",
            (int)depth + 1, "", rest, MAX(small, 1));
}

static void print_snapshot(FILE *stream, const struct analysis *analysis, size_t number,
                           const char *kind, const struct memprof_moment *moment,
                           const struct memprof_share *shares, size_t count) {
  g_autoptr(GArray) paths = g_array_new(FALSE, FALSE, sizeof(struct path));
  g_array_set_clear_func(paths, clear_path);
  for (size_t index = 0; index < count; index++) {
    const struct memprof_share *share = &shares[index];
    if (!share->bytes || analysis->stack_roles[share->stack_id].site == NONE)
      continue;
    const struct path path = {stack_calls(analysis, (uint32_t)share->stack_id), share->bytes};
    g_array_append_val(paths, path);
  }
  g_array_sort_with_data(paths, compare_paths, (void *)analysis);

  fprintf(stream,
          "#-----------\nsnapshot=%zu\n#-----------\ntime=%lu\nmem_heap_B=%lu\nmem_heap_extra_B=0\n"
          "mem_stacks_B=0\nheap_tree=%s\n",
          number, moment->time, moment->heap_size, moment->heap_size ? kind : "empty");
  if (moment->heap_size && shares)
    print_node(&(struct tree){stream, analysis, moment->heap_size / THRESHOLD_DIVISOR},
               (struct branch){(const struct path *)paths->data, paths->len, moment->heap_size}, 0);
}

// A snapshot of all stacks that match the filters: at the peak, or at the end.
static void print_whole(FILE *stream, const struct analysis *analysis, size_t number,
                        bool is_peak) {
  const struct profile *profile = analysis->profile;
  g_autofree struct memprof_share *shares = g_new(struct memprof_share, profile->stacks->len + 1);
  struct memprof_moment moment = {.time = is_peak ? profile->run.peak_time : profile->run.duration};
  for (size_t stack = 0; stack < profile->stacks->len; stack++) {
    shares[stack] =
        (struct memprof_share){stack, is_peak ? MEASURE(profile, stack, figures.peak_bytes)
                                              : MEASURE(profile, stack, figures.live_bytes)};
    if (analysis->stack_roles[stack].site != NONE)
      add_to(&moment.heap_size, shares[stack].bytes);
  }
  print_snapshot(stream, analysis, number, is_peak ? "peak" : "detailed", &moment, shares,
                 profile->stacks->len);
}

// Only the highest RSS sample records which stacks made the mappings.
static void print_mappings(FILE *stream, const struct analysis *analysis) {
  const struct profile *profile = analysis->profile;
  const struct memprof_picture *rss_samples = (const void *)profile->resident.rss_samples->data;
  const size_t count = has_filters(analysis->options) ? 0 : profile->resident.rss_samples->len;
  const struct memprof_moment highest = {.time = profile->resident.highest.time,
                                         .heap_size = analysis->totals.values[METRIC_MAPPED]};
  g_autofree struct memprof_share *shares = g_new(struct memprof_share, profile->stacks->len + 1);
  for (size_t stack = 0; stack < profile->stacks->len; stack++)
    shares[stack] = (struct memprof_share){stack, MEASURE(profile, stack, resident.mapped)};
  size_t number = 0;
  print_snapshot(stream, analysis, number++, "empty", &(struct memprof_moment){.time = 0}, NULL, 0);
  for (size_t index = 0, is_done = false; index <= count; index++) {
    if (!is_done && (is_done = index == count || rss_samples[index].time > highest.time))
      print_snapshot(stream, analysis, number++, "peak", &highest, shares, profile->stacks->len);
    if (index < count)
      print_snapshot(
          stream, analysis, number++, "empty",
          &(struct memprof_moment){.time = rss_samples[index].time,
                                   .heap_size = rss_samples[index].parts[MEMPROF_IN_MAPPINGS]},
          NULL, 0);
  }
}

bool write_massif(FILE *stream, const void *context, GError **error) {
  const struct analysis *analysis = ((const struct export_job *)context)->analyses[AFTER];
  const struct profile *profile = analysis->profile;
  const enum metric usual = is_inspected(profile) ? METRIC_LEAKED : METRIC_PEAK;
  const enum metric metric = job_metric(context, usual);
  if (!require_metric(profile, usual, error))
    return false;
  if (metric != usual && is_unrecorded(profile))
    return FAILURE(error, "massif's format shows the live heap, so --by can only be leaked");
  if (metric != usual && metric != METRIC_PEAK && metric != METRIC_MAPPED)
    return FAILURE(
        error, "massif's format holds only memory over time, so --by can only be peak or mapped");
  if (profile->run.process_count > 1)
    return FAILURE(
        error,
        "massif's format shows the timeline of one process, and these are %lu; name one file",
        profile->run.process_count);

  g_autofree char *parts =
      profile_rss_sample(profile) ? describe_parts(profile_rss_sample(profile), "") : NULL;
  fprintf(stream, "desc: memprof-rt%s%s\ncmd: ",
          !parts                  ? ""
          : is_inspected(profile) ? "; resident: "
                                  : "; resident at the highest: ",
          parts ?: "");
  print_without(stream, printable_interned(profile_process(profile, 0)->command ?: "?"), COMMENT);
  fputs("\ntime_unit: ms\n", stream);
  if (metric == METRIC_LEAKED) { // An inspection is one snapshot.
    print_whole(stream, analysis, 0, false);
    return true;
  }
  if (metric == METRIC_MAPPED) {
    print_mappings(stream, analysis);
    return true;
  }
  if (has_filters(analysis->options)) { // The timeline has only the largest stacks.
    print_snapshot(stream, analysis, 0, "empty", &(struct memprof_moment){.time = 0}, NULL, 0);
    print_whole(stream, analysis, 1, true);
    print_whole(stream, analysis, 2, false);
    return true;
  }
  const struct memprof_moment *moments = (const struct memprof_moment *)profile->timeline->data;
  size_t before_peak = 0;
  while (before_peak + 1 < profile->timeline->len &&
         moments[before_peak].time <= profile->run.peak_time)
    before_peak++;
  for (size_t number = 0; number <= profile->timeline->len; number++) {
    if (number == before_peak) {
      print_whole(stream, analysis, number, true);
    } else {
      const struct memprof_moment *moment = &moments[number - (number > before_peak)];
      print_snapshot(stream, analysis, number, "detailed", moment, moment->largest,
                     MEMPROF_MOMENT_STACKS);
    }
  }
  return true;
}
