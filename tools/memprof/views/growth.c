#include "views/growth.h"

#include "views/json_parts.h"
#include "views/resident.h"

enum { CHART_WIDTH = 24, ENOUGH_SNAPSHOTS = 10, PROCESSES_SHOWN = 3 };

const char *const trend_names[] = {"none", "slowing", "uneven", "in steps", "steady"};

static uint64_t time_at(const struct series *series, size_t index) {
  return g_array_index(series->times, uint64_t, index);
}

uint64_t rate_of(struct trend trend) {
  return (uint64_t)CLAMP(trend.rate, 0, (double)(INT64_MAX / 2));
}

// A sparkline of the sizes: evenly spaced in time, and scaled from the lowest to the
// highest.
static char *chart_of(const struct series *series, const uint64_t *sizes) {
  static const char *const bars[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  const size_t count = series->times->len, width = MIN(count, CHART_WIDTH);
  uint64_t lowest = UINT64_MAX, highest = 0;
  for (size_t index = 0; index < count; index++)
    lowest = MIN(lowest, sizes[index]), highest = MAX(highest, sizes[index]);
  GString *chart = g_string_new(NULL);
  for (size_t column = 0, at = 0; column < width; column++) {
    const double time = (double)time_at(series, 0) +
                        (double)series_length(series) * (double)column / (double)(width - 1);
    while (at + 1 < count &&
           ((double)time_at(series, at) + (double)time_at(series, at + 1)) / 2 <= time)
      at++;
    const double height = (double)(sizes[at] - lowest) / (double)MAX(highest - lowest, 1);
    g_string_append(chart, bars[(size_t)(height * (double)(G_N_ELEMENTS(bars) - 1) + 0.5)]);
  }
  return g_string_free(chart, FALSE);
}

// Prints the sparkline, with the first and the last size.
static void print_chart(const struct terminal *terminal, const struct series *series,
                        const uint64_t *sizes) {
  g_autofree char *chart = chart_of(series, sizes);
  print_remark(terminal, "%s%s%s  %s to %s", terminal->plain, chart, terminal->dim,
               bytes_in_words(sizes[0]).text, bytes_in_words(sizes[series->times->len - 1]).text);
}

static void print_site(const struct terminal *terminal, const struct analysis *analysis,
                       const struct growing_site *growing, bool names_process, bool brief) {
  g_autofree char *figure = g_strdup_printf(
                      "%s+%s/h",
                      growing->is_mapped ? "" : estimate_mark(analysis->profile, METRIC_LEAKED),
                      bytes_in_words(rate_of(growing->trend)).text),
                  *process = g_strdup_printf(", in pid %lu", growing->series->process_id),
                  *remark = g_strdup_printf("(%s%s%s)", trend_names[growing->trend.kind],
                                            growing->is_mapped ? ", in mappings" : "",
                                            names_process ? process : "");
  print_site_line(terminal, figure, analysis, growing->site, remark);
  print_chart(terminal, growing->series, growing->sizes);
  print_callers(terminal, analysis, growing->stack, brief);
}

// The name of what is followed, as JSON has it.
static const char *followed_name(unsigned part) {
  static const char *const names[FOLLOWED_COUNT] = {[FOLLOWED_MALLOC] = "heap_and_allocator",
                                                    [FOLLOWED_LAZILY_FREED] = "lazily_freed",
                                                    [FOLLOWED_SWAPPED] = "swapped",
                                                    [FOLLOWED_TOTAL] = "total"};
  return names[part] ?: resident_part_names[part];
}

static void print_part(const struct terminal *terminal, const struct analysis *analysis,
                       const struct series *series, const struct followed_part *part) {
  const bool is_attached = analysis->profile->run.flags & MEMPROF_RUN_ATTACHED;
  const char *meaning = part->part == FOLLOWED_LAZILY_FREED
                            ? ", within the RSS until the kernel needs it"
                        : part->part == FOLLOWED_SWAPPED ? ", outside the RSS"
                        : part->part == MEMPROF_IN_OTHER && is_attached
                            ? ", such as memory that was mapped before attaching"
                            : "";
  g_autofree char *name = g_strdelimit(g_strdup(followed_name(part->part)), "_", ' ');
  const struct words rise = words_of("%s+%s",
                                     part->part <= MEMPROF_IN_ALLOCATOR
                                         ? estimate_mark(analysis->profile, METRIC_LEAKED)
                                         : "",
                                     bytes_in_words(part->rise).text),
                     trend = part->trend.kind ? words_of("%s, +%s/h", trend_names[part->trend.kind],
                                                         bytes_in_words(rate_of(part->trend)).text)
                                              : words_of("%s", "no lasting rise");
  fprintf(terminal->stream, "%18s  %s%s%s%s  %s(%s)%s\n", rise.text, terminal->bold, name,
          terminal->plain, meaning, terminal->dim, trend.text, terminal->plain);
  print_chart(terminal, series, part->sizes);
}

// Whether some part of the RSS is still rising after the first third of the series.
static bool keeps_rising(const struct rss_growth *rss) {
  for (size_t index = 0; index < rss->count; index++)
    if (rss->parts[index].trend.kind)
      return true;
  return false;
}

// Prints how one process's RSS has changed, and the parts that rose.
static void print_rss(const struct terminal *terminal, const struct analysis *analysis,
                      const struct series *series, bool names_process) {
  const struct rss_growth *rss = series->rss;
  const uint64_t first = rss->total.sizes[0], last = rss->total.sizes[series->times->len - 1];
  g_autofree char *heading =
      g_strdup_printf("The RSS%s %s from %s to %s in %s, without the profiler",
                      names_process ? words_of(" of pid %lu", series->process_id).text : "",
                      rss->count && last > first ? "grew" : "went", bytes_in_words(first).text,
                      bytes_in_words(last).text, time_in_words((double)series_length(series)).text);
  print_heading(terminal, heading);
  if (!rss->count)
    fputs("  No part of it rose by enough to matter.\n", terminal->stream);
  for (size_t index = 0; index < rss->count; index++)
    print_part(terminal, analysis, series, &rss->parts[index]);
}

// Orders series by the rise of their RSS, largest first.
static int larger_rss_rise_first(const void *left, const void *right) {
  return COMPARE((*(const struct series *const *)right)->rss->total.rise,
                 (*(const struct series *const *)left)->rss->total.rise);
}

// Prints the RSS of the processes in which it rose most. If it rose in none, one stands for all.
static void print_rss_growth(const struct terminal *terminal, const struct analysis *analysis,
                             const struct growth *found, size_t top, bool brief) {
  g_autoptr(GPtrArray) risen = g_ptr_array_new();
  for (size_t index = 0; index < found->series->len; index++) {
    struct series *series = found->series->pdata[index];
    if (series->rss && (brief ? keeps_rising(series->rss) : series->rss->count != 0))
      g_ptr_array_add(risen, series);
  }
  struct series *longest = found->series->pdata[0];
  if (!risen->len && !brief && longest->rss)
    g_ptr_array_add(risen, longest);
  g_ptr_array_sort(risen, larger_rss_rise_first);
  const size_t shown = top ? MIN(MIN(top, PROCESSES_SHOWN), risen->len) : risen->len;
  for (size_t index = 0; index < shown; index++)
    print_rss(terminal, analysis, risen->pdata[index], found->series->len > 1);
  if (shown < risen->len && !brief)
    fprintf(terminal->stream, "  It rose in %s more of the processes; --top 0 lists all.\n",
            count_in_words(risen->len - shown).text);
}

void print_growth(const struct terminal *terminal, const struct analysis *analysis,
                  const struct growth *found, size_t top, bool brief) {
  const struct series *longest = found->series->pdata[0];
  const size_t count = found->sites->len, shown = top ? MIN(top, count) : count;
  print_rss_growth(terminal, analysis, found, top, brief);
  if (brief && !count)
    return;
  g_autofree char *heading =
      g_strdup_printf("Growing, over %s in %s", count_of(longest->times->len, "snapshot").text,
                      time_in_words((double)series_length(longest)).text);
  print_heading(terminal, heading);
  if (!count)
    fputs(
        longest->rss && keeps_rising(longest->rss)
            ? "  No site accounts for the rise above.\n"
            : "  None: after the first third of that time, no site kept rising above its noise.\n",
        terminal->stream);
  for (size_t index = 0; index < shown; index++)
    print_site(terminal, analysis, &g_array_index(found->sites, struct growing_site, index),
               found->series->len > 1, brief);
  if (shown < count && !brief)
    fprintf(terminal->stream, "%18s  and %s more; see --top\n", "",
            count_in_words(count - shown).text);
  if (longest->times->len < ENOUGH_SNAPSHOTS && count)
    fprintf(terminal->stream, "  With fewer than %d snapshots, noise can look like growth.\n",
            ENOUGH_SNAPSHOTS);
}

// One part of the RSS over its series.
static json_t *json_part(const struct series *series, const struct followed_part *part) {
  json_t *points = json_array();
  for (size_t at = 0; at < series->times->len; at++)
    json_array_append_new(points, json_pack("{so so}", "time_ms", json_amount(time_at(series, at)),
                                            "bytes", json_amount(part->sizes[at])));
  return json_pack("{ss so ss so? so}", "part", followed_name(part->part), "rise",
                   json_amount(part->rise), "trend", trend_names[part->trend.kind],
                   "bytes_per_hour", part->trend.kind ? json_amount(rate_of(part->trend)) : NULL,
                   "series", points);
}

json_t *json_rss_growth(const struct growth *found) {
  json_t *array = json_array();
  for (size_t number = 0; number < found->series->len; number++) {
    const struct series *series = found->series->pdata[number];
    if (!series->rss)
      continue;
    json_t *parts = json_array();
    for (size_t index = 0; index < series->rss->count; index++)
      json_array_append_new(parts, json_part(series, &series->rss->parts[index]));
    json_array_append_new(array,
                          json_pack("{so so so}", "pid", json_amount(series->process_id), "total",
                                    json_part(series, &series->rss->total), "parts", parts));
  }
  return array;
}

json_t *json_growth(const struct analysis *analysis, const struct growth *found, size_t top) {
  json_t *array = json_array();
  for (size_t index = 0; index < MIN(top ?: SIZE_MAX, found->sites->len); index++) {
    const struct growing_site *growing = &g_array_index(found->sites, struct growing_site, index);
    json_t *object = json_site(analysis, growing->site, growing->stack), *points = json_array();
    for (size_t at = 0; at < growing->series->times->len; at++)
      json_array_append_new(points, json_pack("{so so}", "time_ms",
                                              json_amount(time_at(growing->series, at)), "live",
                                              json_amount(growing->sizes[at])));
    json_object_update_new(
        object,
        json_pack("{ss so ss so so so}", "part", growing->is_mapped ? "mappings" : "heap",
                  "bytes_per_hour", json_amount(rate_of(growing->trend)), "trend",
                  trend_names[growing->trend.kind], "pid", json_amount(growing->series->process_id),
                  "series", points, "stack", json_stack(analysis, growing->stack)));
    json_array_append_new(array, object);
  }
  return array;
}
