#include "analysis/series/joint_timeline.h"
#include "profile/pools.h"
#include "support/text.h"
#include "views/findings.h"
#include "views/idle.h"
#include "views/inspection_json.h"
#include "views/json_parts.h"
#include "views/kept_inspection.h"
#include "views/memory_limit.h"
#include "views/notes.h"
#include "views/report.h"
#include "views/report_verdict.h"
#include "views/scopes.h"
#include "views/sizes.h"
#include "views/types.h"
#include "views/waste.h"

static json_t *amount_if(bool known, uint64_t amount) {
  return known ? json_amount(amount) : json_null();
}

static json_t *json_totals(const struct profile *profile, const struct totals *totals) {
  const struct mp_mib *mib = &totals->sum.mib;
  json_t *object = json_metrics(profile, totals->values);
  const bool is_whole = !profile->run.sample_interval, has_extremes = is_whole && mib->alloc_count;
  const bool has_lives = !(profile->run.flags & MEMPROF_RUN_LIVES_MISSING);
  const bool is_marked = metric_is_in(profile, METRIC_LOST),
             is_all_marked = is_marked && !is_lower_bound(profile, METRIC_LOST);
#define LOSS_ROW(name) {#name, is_marked, totals->losses.name},
  const struct {
    const char *name;
    bool known;
    uint64_t amount;
  } fields[] = {
      {"peak_blocks",
       profile->has_extension && absence_of(profile, METRIC_PEAK) != ABSENT_SCOPE_PEAK,
       totals->sum.figures.peak_blocks},
      {"leaked_blocks", profile->has_extension, totals->leaked_blocks},
      {"kept", profile->has_extension, totals->kept_bytes},
      {"kept_blocks", profile->has_extension, totals->kept_blocks},
      {"regrown_blocks", profile->has_extension && is_whole, totals->sum.figures.regrown_blocks},
      {"cut_by_depth", profile->has_extension, totals->too_deep_allocations},
      {"cut_by_unwinding", profile->has_extension, totals->broken_allocations},
      {"cut_by_stack_limit", profile->has_extension, totals->too_many_allocations},
      {"min_size", has_extremes, mib->min_size},
      {"max_size", has_extremes, mib->max_size},
      {"min_lifetime_ms", has_extremes && has_lives, mib->min_lifetime},
      {"max_lifetime_ms", has_extremes && has_lives, mib->max_lifetime},
      {"total_lifetime_ms", has_lives, mib->total_lifetime},
      {"touched_bytes", metric_is_in(profile, METRIC_READS), totals->sum.figures.touched_bytes},
      {"reachable", is_all_marked, totals->reachable},
      {"reachable_blocks", is_all_marked, totals->reachable_blocks},
      LOSS_FIGURES(LOSS_ROW)};
  for (size_t index = 0; index < G_N_ELEMENTS(fields); index++)
    json_object_set_new(object, fields[index].name,
                        amount_if(fields[index].known, fields[index].amount));
  if (is_unrecorded(profile))
    json_clear_recorded(object, profile);
  return object;
}

static json_t *json_ranking(const struct analysis *analysis, enum metric metric, size_t top) {
  g_autoptr(GPtrArray) ranking = rank_sites(analysis, metric, top);
  g_autoptr(retention_paths) all = metric == METRIC_RETAINED ? retention_paths_new(analysis) : NULL;
  json_t *array = json_array();
  for (size_t index = 0; index < ranking->len; index++) {
    const struct site *site = ranking->pdata[index];
    struct totals totals = site_totals(analysis, site);
    json_t *object = json_site(analysis, site, heaviest_stack(analysis, site, metric));
    json_object_update_new(object, json_totals(analysis->profile, &totals));
    json_add_idle(object, analysis, site);
    if (!totals.sum.mib.alloc_count && analysis_call(analysis, site->call)->is_label)
      json_clear_recorded(object, analysis->profile);
    if (totals.sum.mapping_name)
      json_object_set_new(object, "mapping_name",
                          json_string(printable_interned(totals.sum.mapping_name)));
    json_object_set_new(object, "sizes", json_sizes(analysis, site));
    json_object_set_new(object, "types", json_types(analysis, site, metric));
    json_object_set_new(object, "stack_count", json_amount(site->stack_count));
    json_object_set_new(object, "stack",
                        json_stack(analysis, heaviest_stack(analysis, site, metric)));
    if (all)
      json_add_retention_path(object, analysis, all, site);
    json_array_append_new(array, object);
  }
  return array;
}

static json_t *json_findings(const struct analysis *analysis, struct report_request request) {
  g_autoptr(GArray) findings = find_findings(
      analysis, request.metric == METRIC_COLD ? ALL_FINDINGS : USUAL_FINDINGS, request.top);
  json_t *array = json_array();
  FOR_EACH_IN(findings, finding, finding) {
    g_autofree char *text = describe_finding(analysis, finding);
    json_array_append_new(array,
                          json_pack("{ss ss so}", "kind", finding_names[finding->kind], "text",
                                    text, "site", json_call(analysis, finding->site->call)));
    json_add_hot_fields(json_array_get(array, json_array_size(array) - 1), analysis, finding);
    json_add_waste(json_array_get(array, json_array_size(array) - 1), finding);
  }
  return array;
}

static json_t *json_threads(const struct profile *profile) {
  json_t *array = json_array();
  FOR_EACH_IN(profile->threads, memprof_thread, thread) {
    const char *name = profile_thread_name(profile, thread->name);
    json_array_append_new(array, json_pack("{so ss? so so}", "tid", json_amount(thread->id), "name",
                                           name ? printable_interned(name) : NULL, "allocations",
                                           json_amount(thread->allocations), "bytes",
                                           json_amount(thread->bytes)));
  }
  return array;
}

static json_t *json_pools(const struct profile *profile) {
  json_t *array = json_array();
  for (size_t index = 0; index < profile->pools->len; index++) {
    const struct profile *pool = profile->pools->pdata[index];
    const struct pool_totals totals = pool_totals(pool);
    json_array_append_new(
        array, json_pack("{ss so so so}", "name", printable_interned(pool->pool_name), "peak",
                         json_amount(totals.peak), "allocations", json_amount(totals.allocations),
                         "leaked", json_amount(totals.live)));
  }
  return array;
}

static json_t *json_joint(const struct profile *profile) {
  struct joint_timeline joint;
  if (!joint_timeline_of(profile, &joint))
    return json_null();
  g_autoptr(GArray) all = joint.points, points = thin_points(all);
  json_t *timeline = json_array();
  FOR_EACH_IN(points, timeline_point, point) {
    json_array_append_new(timeline, json_pack("{so so so}", "time_ms", json_amount(point->time),
                                              "heap", json_amount(point->heap_size), "rss",
                                              json_amount(point->resident_size)));
  }
  return json_pack("{so so sb so}", "peak", json_amount(joint.peak), "peak_time_ms",
                   json_amount(joint.peak_time), "exact",
                   joint.is_exact && !profile->run.sample_interval, "timeline", timeline);
}

static json_t *json_run(const struct profile *profile) {
  const struct memprof_run *run = &profile->run;
  bool known = profile->has_extension;
  static const char *const ends[] = {NULL, "exit", "signal", "exec", "unknown"};
  json_t *inputs = json_array();
  FOR_EACH_IN(profile->processes, process, process) {
    g_autofree char *command = process->command ? printable(process->command) : NULL;
    const struct memprof_run *own = &process->run;
    json_array_append_new(
        inputs,
        json_pack("{ss? ss? ss? so so so ss? so so sb sb sb so}", "command", command, "title",
                  process->has_title ? printable_interned(process->name) : NULL, "allocator",
                  *own->allocator ? printable_interned(own->allocator) : NULL, "resident_before",
                  amount_if(own->flags & MEMPROF_RUN_ATTACHED, own->resident_before), "pid",
                  amount_if(own->process_id, own->process_id), "peak",
                  amount_if(known, process->peak_bytes), "end",
                  own->end < G_N_ELEMENTS(ends) ? ends[own->end] : NULL, "exit_status",
                  amount_if(own->end == MEMPROF_END_EXIT, own->exit_status), "signal",
                  amount_if(own->fatal_signal, own->fatal_signal), "scanned",
                  own->marking == MEMPROF_MARKING_DONE, "oom_killed",
                  (own->memory_flags & MEMPROF_MEMORY_OOM_KILLED) != 0, "switched_to_sampling",
                  (own->memory_flags & MEMPROF_MEMORY_SWITCHED) != 0, "memory_limit",
                  json_memory_limit(own)));
  }
  return json_pack(
      "{so so so so so so so sb so so so so so so so}", "inputs", inputs, "joint",
      json_joint(profile), "processes", json_amount(run->process_count), "duration_ms",
      amount_if(known, run->duration), "peak_time_ms",
      amount_if(known && run->process_count == 1, run->peak_time), "peak_rss",
      amount_if(run->peak_resident_size && !(run->flags & MEMPROF_RUN_RESIDENT_IN_DOUBT),
                run->peak_resident_size),
      "sample_interval", amount_if(run->sample_interval, run->sample_interval), "snapshot",
      (run->flags & MEMPROF_RUN_UNFINISHED) != 0, "fatal_signal",
      amount_if(run->fatal_signal, run->fatal_signal), "depth_limit",
      amount_if(known, run->depth_limit), "unrecorded_blocks", json_amount(run->unrecorded_blocks),
      "unrecorded_bytes", json_amount(run->unrecorded_bytes), "threads", json_threads(profile),
      "resident", json_resident(profile), "pools", json_pools(profile));
}

static json_t *json_hints(const struct analysis *analysis) {
  const struct hint_totals totals = total_hints(analysis);
  json_t *object = totals.has_hints ? json_object() : json_null();
  for (size_t hint = 0; totals.has_hints && hint < MEMPROF_MAKER_COUNT; hint++)
    if (hint_names[hint])
      json_object_set_new(object, hint_names[hint],
                          json_pack("{so so}", "peak", json_amount(totals.peak[hint]), "bytes",
                                    json_amount(totals.bytes[hint])));
  return object;
}

static json_t *json_one_outlook(const struct outlook *outlook) {
  json_t *object =
      json_pack("{sf sf sb}", "cold_lifetime", MIN(outlook->rule.lifetime, DBL_MAX), "cold_density",
                MIN(outlook->rule.density, DBL_MAX), "worth_hinting", is_worth_hinting(outlook));
#define ADD_FIGURE(name) json_object_set_new(object, #name, json_amount(outlook->name));
  OUTLOOK_FIGURES(ADD_FIGURE)
  return object;
}

static json_t *json_outlook(const struct analysis *analysis) {
  if (!metric_is_in(analysis->profile, METRIC_COLD))
    return json_null();
  struct outlook now = outlook_of(analysis->profile, analysis->stack_roles, NULL,
                                  analysis->options->cold_rule),
                 other;
  json_t *object = json_one_outlook(&now);
  json_object_set_new(object, "proposed",
                      propose_rule(analysis->profile, analysis->stack_roles, NULL, &now, &other)
                          ? json_one_outlook(&other)
                          : json_null());
  return object;
}

// The names of the metrics that leave out some processes.
static json_t *json_lower_bounds(const struct profile *profile) {
  json_t *array = json_array();
  for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
    if (is_lower_bound(profile, metric))
      json_array_append_new(array, json_string(metrics[metric].name));
  return array;
}

void print_report_json(FILE *stream, const struct analysis *analysis,
                       struct report_request request) {
  const struct profile *profile = analysis->profile;
  json_t *rankings = json_object();
  if (analysis->growth && request.metric != METRIC_IDLE)
    json_object_set_new(rankings, "growth", json_growth(analysis, analysis->growth, request.top));
  for (enum metric metric = 0; metric < METRIC_COUNT && !request.is_by_growth; metric++)
    if ((request.metric == metric || request.metric == METRIC_COUNT) &&
        metric_is_in(profile, metric))
      json_object_set_new(rankings, metrics[metric].name,
                          json_ranking(analysis, metric, request.top));
  g_autoptr(GPtrArray) notes = notes_of(analysis);
  g_autoptr(GPtrArray) verdict = report_verdict(analysis);
  json_t *run = json_run(profile);
  json_complete_run(run, profile);
  json_add_scopes(run, profile);
  json_object_set_new(run, "typed", json_typed(analysis));
  if (analysis->growth)
    json_object_set_new(run, "rss_growth", json_rss_growth(analysis->growth));
  json_object_set_new(run, "inspected", json_kept_inspection(profile));
  json_object_set_new(run, "idle", json_idle_run(analysis));
  json_t *totals = json_totals(profile, &analysis->totals);
  json_add_idle(totals, analysis, NULL);
  json_print(stream,
             json_pack("{si so so so so so so so so so so}", "version", JSON_FORM_VERSION,
                       "verdict", json_texts(verdict), "lower_bounds", json_lower_bounds(profile),
                       "wrappers", json_texts(analysis->wrappers), "run", run, "totals", totals,
                       "rankings", rankings, "hints", json_hints(analysis), "outlook",
                       json_outlook(analysis), "findings", json_findings(analysis, request),
                       "notes", json_texts(notes)));
}
