#include "views/json_parts.h"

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
                        metric_is_in(profile, metric, NULL) ? json_amount(values[metric])
                                                            : json_null());
  return object;
}

json_t *json_call(const struct analysis *analysis, uint32_t number) {
  const struct call *call = analysis_call(analysis, number);
  const struct frame *frame = profile_frame(analysis->profile, call->frame);
  return json_pack("{ss ss? ss? so? ss ss? so sb}", "function", call->name, "signature",
                   call->full_name, "file", call->file, "line",
                   call->line ? json_integer(call->line) : NULL, "module", call->module, "build_id",
                   frame->module && *frame->module->build_id ? frame->module->build_id : NULL,
                   "offset", json_amount(frame->address), "inlined", call->is_inlined);
}

json_t *json_site(const struct analysis *analysis, const struct site *site, uint32_t stack) {
  const char *thread = site_thread(analysis, site);
  json_t *object = json_call(analysis, thread ? analysis->stack_roles[stack].call : site->call);
  if (thread)
    json_object_set_new(object, "thread", json_string(thread));
  return object;
}

json_t *json_stack(const struct analysis *analysis, uint32_t stack) {
  g_autoptr(GArray) calls = g_array_new(FALSE, FALSE, sizeof(uint32_t));
  stack_calls(analysis, stack, calls);
  json_t *frames = json_array();
  for (size_t index = 0; index < calls->len; index++)
    json_array_append_new(frames, json_call(analysis, g_array_index(calls, uint32_t, index)));
  return frames;
}

void json_print(FILE *stream, json_t *document) {
  json_dumpf(document, stream, JSON_INDENT(1) | JSON_REAL_PRECISION(6));
  fputc('\n', stream);
  json_decref(document);
}
