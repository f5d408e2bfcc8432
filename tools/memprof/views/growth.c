#include "views/growth.h"

#include "views/json_parts.h"

enum { CHART_WIDTH = 24, ENOUGH_SNAPSHOTS = 10 };

const char *const trend_names[] = {"none", "slowing", "uneven", "in steps", "steady"};

static uint64_t time_at(const struct series *series, size_t index) {
  return g_array_index(series->times, uint64_t, index);
}

static uint64_t rate_of(const struct growing_site *growing) {
  return (uint64_t)MIN(growing->trend.rate, (double)(INT64_MAX / 2));
}

// A sparkline of the site's sizes: evenly spaced in time, and scaled from the lowest to the
// highest.
static char *chart_of(const struct growing_site *growing) {
  static const char *const bars[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  const struct series *series = growing->series;
  const size_t count = series->times->len, width = MIN(count, CHART_WIDTH);
  uint64_t lowest = UINT64_MAX, highest = 0;
  for (size_t index = 0; index < count; index++)
    lowest = MIN(lowest, growing->sizes[index]), highest = MAX(highest, growing->sizes[index]);
  GString *chart = g_string_new(NULL);
  for (size_t column = 0, at = 0; column < width; column++) {
    const double time = (double)time_at(series, 0) +
                        (double)series_length(series) * (double)column / (double)(width - 1);
    while (at + 1 < count &&
           ((double)time_at(series, at) + (double)time_at(series, at + 1)) / 2 <= time)
      at++;
    const double height = (double)(growing->sizes[at] - lowest) / (double)(highest - lowest);
    g_string_append(chart, bars[(size_t)(height * (double)(G_N_ELEMENTS(bars) - 1) + 0.5)]);
  }
  return g_string_free(chart, FALSE);
}

static void print_site(const struct terminal *terminal, const struct analysis *analysis,
                       const struct growing_site *growing, bool names_process, bool brief) {
  const size_t count = growing->series->times->len;
  g_autofree char *figure =
                      g_strdup_printf("%s+%s/h", estimate_mark(analysis->profile, METRIC_LEAKED),
                                      bytes_in_words(rate_of(growing)).text),
                  *process = g_strdup_printf(", in pid %lu", growing->series->process_id),
                  *remark = g_strdup_printf("(%s%s)", trend_names[growing->trend.kind],
                                            names_process ? process : ""),
                  *chart = chart_of(growing);
  print_site_line(terminal, figure, analysis, growing->site, remark);
  print_remark(terminal, "%s%s%s  %s to %s", terminal->plain, chart, terminal->dim,
               bytes_in_words(growing->sizes[0]).text,
               bytes_in_words(growing->sizes[count - 1]).text);
  print_callers(terminal, analysis, growing->stack, brief);
}

void print_growth(const struct terminal *terminal, const struct analysis *analysis,
                  const struct growth *found, size_t top, bool brief) {
  const struct series *longest = found->series->pdata[0];
  const size_t count = found->sites->len, shown = top ? MIN(top, count) : count;
  if (brief && !count)
    return;
  g_autofree char *heading =
      g_strdup_printf("Growing, over %s in %s", count_of(longest->times->len, "snapshot").text,
                      time_in_words((double)series_length(longest)).text);
  print_heading(terminal, heading);
  if (!count)
    fputs("  None: after the first third of that time, no site kept rising above its noise.\n",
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
        json_pack("{so ss so so so}", "bytes_per_hour", json_amount(rate_of(growing)), "trend",
                  trend_names[growing->trend.kind], "pid", json_amount(growing->series->process_id),
                  "series", points, "stack", json_stack(analysis, growing->stack)));
    json_array_append_new(array, object);
  }
  return array;
}
