#include "views/json_parts.h"

#include "support/text.h"
#include "views/free_memory.h"
#include "views/inspection_json.h"
#include "views/resident.h"
#include "views/scopes.h"

json_t *json_amount(uint64_t amount) { return json_integer((json_int_t)MIN(amount, INT64_MAX)); }

json_t *json_texts(const GPtrArray *texts) {
  json_t *array = json_array();
  for (size_t index = 0; index < texts->len; index++)
    json_array_append_new(array, json_string(texts->pdata[index]));
  return array;
}

json_t *json_metrics(const struct profile *profile, const uint64_t *values) {
  json_t *object = json_object();
  for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
    json_object_set_new(object, metrics[metric].name,
                        metric_is_in(profile, metric) ? json_amount(values[metric]) : json_null());
  return object;
}

static json_t *json_named(const struct profile *profile, enum memprof_resident_part part) {
  json_t *array = json_array();
  FOR_EACH_IN(profile->resident.named, memprof_named, named) {
    if (named->part == part)
      json_array_append_new(array, json_pack("{ss so}", "name", printable_interned(named->name),
                                             "bytes", json_amount(named->bytes)));
  }
  return array;
}

json_t *json_resident(const struct profile *profile) {
  const struct memprof_picture *rss_sample = profile_rss_sample(profile);
  if (!rss_sample)
    return json_null();
  json_t *object =
      json_pack("{sb}", "at_inspection", (rss_sample->flags & MEMPROF_PICTURE_AT_INSPECTION) != 0);
  for (size_t part = 0; part < MEMPROF_IN_PROFILER; part++)
    json_object_set_new(object, resident_part_names[part],
                        is_part_known(rss_sample, part) ? json_amount(rss_sample->parts[part])
                                                        : json_null());
  json_object_update_new(
      object,
      json_pack("{so so so sb sb so so? so so so so}", "total",
                json_amount(mp_rss_sample_total(rss_sample)), "profiler",
                json_amount(rss_sample->parts[MEMPROF_IN_PROFILER]), "time_ms",
                profile->run.process_count == 1 ? json_amount(rss_sample->time) : json_null(),
                "allocator_is_ours", (rss_sample->flags & MEMPROF_PICTURE_OUR_ALLOCATOR) != 0,
                "may_be_higher", (rss_sample->flags & MEMPROF_PICTURE_TOO_LOW) != 0, "live",
                is_part_known(rss_sample, MEMPROF_IN_HEAP) ? json_amount(rss_sample->live)
                                                           : json_null(),
                "rounding",
                rss_sample->flags & MEMPROF_PICTURE_NO_ROUNDING ? NULL
                                                                : json_amount(rss_sample->rounding),
                "shared", json_amount(rss_sample->shared), "proportional",
                json_amount(rss_sample->proportional), "largest_files",
                json_named(profile, MEMPROF_IN_FILES), "named_mappings",
                json_named(profile, MEMPROF_IN_MAPPINGS)));
  const bool has_swap = !(rss_sample->flags & MEMPROF_PICTURE_NO_SWAP);
  json_object_update_new(object, json_pack("{so? so? so}", "swapped",
                                           has_swap ? json_amount(rss_sample->swapped) : NULL,
                                           "lazily_freed",
                                           has_swap ? json_amount(rss_sample->lazily_freed) : NULL,
                                           "free_memory", json_free_memory(profile)));
  if (is_inspected(profile)) // It does not know what sizes the blocks asked for.
    json_object_update_new(object, json_pack("{sn sn sn}", "live", "rounding", "time_ms"));
  return object;
}

json_t *json_call(const struct analysis *analysis, uint32_t number) {
  const struct call *call = analysis_call(analysis, number);
  const struct frame *frame = profile_frame(analysis->profile, call->frame);
  json_t *object = json_pack(
      "{ss ss? ss? so? ss ss? so? sb}", "function", call->name, "signature", call->full_name,
      "file", call->file, "line", call->line ? json_integer(call->line) : NULL, "module",
      call->module, "build_id",
      frame->module && *frame->module->build_id ? frame->module->build_id : NULL, "offset",
      call->is_label ? NULL : json_amount(frame->address), "inlined", call->is_inlined);
  if (call->is_label)
    json_add_label(object, *label_of_frame(analysis->profile, call->frame));
  return object;
}

json_t *json_site(const struct analysis *analysis, const struct site *site, uint32_t stack) {
  const char *group = site_label(analysis, site);
  json_t *object = json_call(analysis, group ? analysis->stack_roles[stack].call : site->call);
  const struct process *process = site_process(analysis, site);
  if (process)
    json_object_update_new(object,
                           json_pack("{ss so}", "process", printable_interned(process->name), "pid",
                                     json_amount(process->run.process_id)));
  else if (analysis->options->grouping == BY_THREAD)
    json_object_set_new(object, "thread", json_string(group));
  json_add_scope(object, analysis, site, stack);
  if (analysis->labels)
    json_add_label(object, common_label(analysis, site));
  return object;
}

json_t *json_stack(const struct analysis *analysis, uint32_t stack) {
  g_autoptr(GArray) calls = stack_calls(analysis, stack);
  json_t *frames = json_array();
  if (label_of_stack(analysis->profile, stack))
    return frames;
  for (size_t index = 0; index + (analysis->profile->options.processes != 0) < calls->len; index++)
    json_array_append_new(frames, json_call(analysis, g_array_index(calls, uint32_t, index)));
  return frames;
}

void json_add_retention_path(json_t *object, const struct analysis *analysis,
                             const struct retention_paths *all, const struct site *site) {
  static const char *const kinds[] = {"global",  "thread_local", "thread",
                                      "mapping", "excused",      "other"};
  g_autoptr(GPtrArray) path = retention_path_to(all, analysis, site);
  if (!path->len)
    return;
  const struct retention_step *root = path->pdata[0];
  json_t *steps = json_array();
  for (size_t index = 1; index < path->len; index++) {
    const struct retention_step *step = path->pdata[index];
    json_t *entry = json_call(analysis, step->call);
    json_object_update_new(entry, json_pack("{so so so sb}", "bytes", json_amount(step->bytes),
                                            "blocks", json_amount(step->blocks), "retained",
                                            json_amount(step->retained), "shared",
                                            step->shared_blocks > step->blocks / 2));
    json_object_update_new(entry, json_pack("{ss? ss?}", "field", step->field, "type",
                                            step->type ? step->type->name : NULL));
    json_array_append_new(steps, entry);
  }
  const char *name = root->call != NONE ? analysis_call(analysis, root->call)->name : root->root;
  json_object_update_new(object, json_pack("{s{ss ss?} so}", "root", "kind",
                                           kinds[root->kind - MEMPROF_HOLDER_GLOBAL], "name",
                                           *name ? name : NULL, "path", steps));
}

void json_print(FILE *stream, json_t *document) {
  json_dumpf(document, stream, JSON_INDENT(1) | JSON_REAL_PRECISION(6));
  fputc('\n', stream);
  json_decref(document);
}
