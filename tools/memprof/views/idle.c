#include "views/idle.h"

#include "analysis/series/growth.h"
#include "analysis/sites/scope_view.h"
#include "views/json_parts.h"
#include "views/metric_words.h"

enum { POINTS_SHOWN = 8 };

// The sum for the site's stacks, or for all that pass the filters if `site` is NULL.
static struct idle_figures sum_of(const struct analysis *analysis, const struct site *site) {
  struct idle_figures sum = {0};
  if (site) {
    FOR_EACH_STACK_OF(stack, analysis, site) {
      idle_figures_add(&sum, stack_idle(analysis, stack));
    }
    return sum;
  }
  FOR_EACH_STACK(stack, analysis) {
    if (!is_scope_copy(analysis->profile, stack))
      idle_figures_add(&sum, stack_idle(analysis, stack));
  }
  return sum;
}

void summarize_idle(GPtrArray *rows, const struct analysis *analysis) {
  if (!metric_is_in(analysis->profile, METRIC_IDLE))
    return;
  const struct idle_figures sum = sum_of(analysis, NULL);
  ADD_TEXT(rows, "%s", "Idle");
  ADD_TEXT(rows, "~%s of %s (%s) not touched in %s; standard error %s",
           bytes_in_words(sum.idle).text, bytes_in_words(sum.observed).text,
           share_in_words(sum.idle, sum.observed).text,
           time_in_words((double)analysis->profile->idle.facts.threshold).text,
           bytes_in_words(standard_error(sum.idle_variance)).text);
}

char *describe_idle(const struct analysis *analysis, const struct site *site) {
  const struct idle_figures sum = sum_of(analysis, site);
  return g_strdup_printf(
      "(%s of its %s; standard error %s)", share_in_words(sum.idle, sum.observed).text,
      bytes_in_words(sum.observed).text, bytes_in_words(standard_error(sum.idle_variance)).text);
}

void note_idle(GPtrArray *notes, const struct analysis *analysis) {
  const struct profile *profile = analysis->profile;
  if (profile->idle.facts.status && !metric_is_in(profile, METRIC_IDLE) &&
      analysis->options->audience != FOR_A_GATE)
    ADD_TEXT(notes, "The profile has no 'idle' figure: %s.", why_absent(profile, METRIC_IDLE));
  if (metric_is_in(profile, METRIC_IDLE) && !analysis->growth &&
      analysis->options->audience != FOR_A_GATE && !sum_of(analysis, NULL).observed)
    ADD_TEXT(notes, "%s",
             "The 'idle' figure is for the memory that is live at the end, and none of that was "
             "watched. Record with --every to see it over time.");
}

// The snapshots of the series that have the figure.
static GPtrArray *known_snapshots(const struct series *series) {
  GPtrArray *known = g_ptr_array_new();
  for (size_t index = 0; index < series->times->len; index++)
    if (series->snapshots[index].has_idle)
      g_ptr_array_add(known, (void *)&series->snapshots[index]);
  return known;
}

void print_idle_series(const struct terminal *terminal, const struct analysis *analysis) {
  if (!analysis->growth)
    return;
  const struct series *series = analysis->growth->series->pdata[0];
  g_autoptr(GPtrArray) known = known_snapshots(series);
  if (known->len < 2)
    return;
  print_heading(terminal, analysis->growth->series->len > 1
                              ? words_of("Idle over time, in pid %lu", series->process_id).text
                              : "Idle over time");
  const size_t shown = MIN(known->len, POINTS_SHOWN);
  for (size_t place = 0; place < shown; place++) {
    const struct snapshot *snapshot = known->pdata[place * (known->len - 1) / (shown - 1)];
    fprintf(terminal->stream, "%11s %6s  of %s, at %s\n",
            words_of("~%s", bytes_in_words(snapshot->idle.idle).text).text,
            share_in_words(snapshot->idle.idle, snapshot->idle.observed).text,
            bytes_in_words(snapshot->idle.observed).text,
            time_in_words((double)snapshot->time).text);
  }
}

// Adds the figures that qualify `idle`. They are null unless `sum` is given.
static void add_figures(json_t *object, const struct idle_figures *sum) {
  json_object_update_new(
      object, json_pack("{so? so? so? so?}", "idle_error",
                        sum ? json_amount(standard_error(sum->idle_variance)) : NULL, "observed",
                        sum ? json_amount(sum->observed) : NULL, "observed_error",
                        sum ? json_amount(standard_error(sum->observed_variance)) : NULL,
                        "observed_samples", sum ? json_amount(sum->live_samples) : NULL));
}

void json_add_idle(json_t *object, const struct analysis *analysis, const struct site *site) {
  if (!metric_is_in(analysis->profile, METRIC_IDLE)) {
    add_figures(object, NULL);
    return;
  }
  const struct idle_figures sum = sum_of(analysis, site);
  add_figures(object, &sum);
}

// A point for each snapshot that has the figure, process by process.
static json_t *json_series(const struct growth *growth) {
  json_t *points = json_array();
  for (size_t number = 0; growth && number < growth->series->len; number++) {
    g_autoptr(GPtrArray) known = known_snapshots(growth->series->pdata[number]);
    for (size_t index = 0; index < known->len; index++) {
      const struct snapshot *snapshot = known->pdata[index];
      json_t *point =
          json_pack("{so so so}", "pid", json_amount(snapshot->process_id), "time_ms",
                    json_amount(snapshot->time), "idle", json_amount(snapshot->idle.idle));
      add_figures(point, &snapshot->idle);
      json_array_append_new(points, point);
    }
  }
  return points;
}

json_t *json_idle_run(const struct analysis *analysis) {
  const struct memprof_idle *facts = &analysis->profile->idle.facts;
  if (!metric_is_in(analysis->profile, METRIC_IDLE))
    return json_null();
  return json_pack("{so so so so}", "threshold_ms", json_amount(facts->threshold), "periods",
                   json_amount(facts->periods), "time_ms", json_amount(facts->time), "series",
                   json_series(analysis->growth));
}
