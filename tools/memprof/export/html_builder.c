#include "export/html_builder.h"

#include "support/text.h"

enum { NAME_LIMIT = 300 }; // Characters.

// Leaves out the middle of a text that is too long, since a name's end says as much as its start.
static json_t *json_shortened(const char *text) {
  const glong length = g_utf8_strlen(text, -1);
  if (length <= NAME_LIMIT)
    return json_string(text);
  g_autofree char *start = g_utf8_substring(text, 0, NAME_LIMIT / 2);
  return json_sprintf("%s\u2026%s", start, g_utf8_offset_to_pointer(text, length - NAME_LIMIT / 2));
}

uint32_t text_number(struct text_list *list, const char *text) {
  size_t number = GPOINTER_TO_SIZE(g_hash_table_lookup(list->numbers, text));
  if (!number) {
    json_array_append_new(list->array, json_shortened(text));
    number = json_array_size(list->array);
    g_hash_table_insert(list->numbers, (char *)text, GSIZE_TO_POINTER(number));
  }
  return (uint32_t)number - 1;
}

static uint32_t add_call(struct builder *builder, const char *name, const char *place, int line,
                         enum origin origin, const char *module) {
  const uint32_t texts[] = {text_number(&builder->texts, name), text_number(&builder->texts, place),
                            text_number(&builder->texts, module)};
  g_autofree char *key = g_strdup_printf("%x %x %x %x", texts[0], texts[1], texts[2], line);
  if (!g_hash_table_contains(builder->call_numbers, key)) {
    json_array_append_new(builder->calls,
                          json_pack("[iiiii]", texts[0], texts[1], line, origin, texts[2]));
    g_hash_table_insert(builder->call_numbers, g_strdup(key),
                        GSIZE_TO_POINTER(json_array_size(builder->calls)));
  }
  return GPOINTER_TO_UINT(g_hash_table_lookup(builder->call_numbers, key)) - 1;
}

uint32_t placeholder_number(struct builder *builder, const char *name) {
  return add_call(builder, g_intern_string(name), g_intern_string(""), 0, ORIGIN_USER,
                  g_intern_string(""));
}

// The source file, or else the module's path. A program that was started through a link has the
// link's name.
static const char *place_of(const struct call *call) {
  return call->file                                                ? call->file
         : g_str_equal(base_name(call->module), call->module_name) ? call->module
                                                                   : call->module_name;
}

// In a comparison, the two programs may have different file names, so both are called "the
// program".
uint32_t call_number(struct builder *builder, enum side side, uint32_t number) {
  const struct analysis *analysis = builder->analyses[side];
  const struct call *call = analysis_call(analysis, number);
  const struct module *module = profile_frame(analysis->profile, call->frame)->module;
  const bool is_comparison = builder->first_side == BEFORE;
  uint32_t *known = &builder->known_calls[side][number];
  if (!*known)
    *known = 1 + add_call(builder, is_comparison ? name_across_builds(call->name) : call->name,
                          place_of(call), call->line, analysis->call_roles[number].origin,
                          g_intern_string(is_comparison && module && module->is_program
                                              ? "the program"
                                              : call->module_name));
  return *known - 1;
}

void put_number(GByteArray *bytes, uint64_t number) {
  do {
    g_byte_array_append(bytes, &(uint8_t){(number & 0x7f) | (number > 0x7f) << 7}, 1);
  } while (number >>= 7);
}

json_t *json_bytes(const GByteArray *bytes) {
  g_autofree char *text = g_base64_encode(bytes->data, bytes->len);
  return json_string(text);
}

double weight_of(const struct analysis *analysis, const uint64_t *values) {
  double weight = 0;
  for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
    if (metric_adds_up(metric) && analysis->totals.values[metric])
      weight = MAX(weight, (double)values[metric] / (double)analysis->totals.values[metric]);
  return weight;
}

int heavier_first(const void *left, const void *right) {
  const struct weighted *first = left, *second = right;
  return (first->weight < second->weight) - (first->weight > second->weight);
}
