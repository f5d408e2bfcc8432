#include "views/layout.h"

#include "analysis/sites/layouts.h"
#include "analysis/sites/site_types.h"
#include "profile/packing.h"
#include "support/text.h"
#include "views/json_parts.h"

// That of x86-64 and of most AArch64 processors.
enum { CACHE_LINE = 64 };

static uint64_t end_of(const struct layout_field *field) {
  return (field->bit_offset + field->bit_size + 7) / 8;
}

// The bytes of the hole before the field at `index`, or after the last. `*end` is where the fields
// before it end, and is moved on past this one.
static uint64_t hole_before(const struct type_layout *layout, size_t index, uint64_t *end) {
  const bool is_last = index == layout->field_count;
  const uint64_t start = is_last ? layout->size : layout->fields[index].bit_offset / 8,
                 hole = start > *end && layout->field_count &&
                                !(layout->flags & MEMPROF_LAYOUT_PARTIAL)
                            ? start - *end
                            : 0;
  *end = is_last ? layout->size : MAX(*end, end_of(&layout->fields[index]));
  return hole;
}

static void print_count(const struct terminal *terminal, const struct analysis *analysis,
                        enum metric metric, const char *when, struct object_count count) {
  if (metric_is_in(analysis->profile, metric) && count.objects)
    fprintf(terminal->stream, "  %s%s, %s, %s\n", estimate_mark(analysis->profile, metric),
            count_of(count.objects, "instance").text, bytes_in_words(count.bytes).text, when);
}

static void print_field(const struct terminal *terminal, const struct layout_use *use, size_t index,
                        int name_width) {
  const struct layout_field *field = &use->layout->fields[index];
  const bool is_bits = field->flags & MEMPROF_FIELD_BITS;
  fprintf(terminal->stream, "  %7s %7s",
          is_bits ? words_of("%lu:%lu", field->bit_offset / 8, field->bit_offset % 8).text
                  : words_of("%lu", field->bit_offset / 8).text,
          is_bits ? count_of(field->bit_size, "bit").text
                  : words_of("%lu", field->bit_size / 8).text);
  if (use->fields)
    fprintf(terminal->stream, " %13s %6s%c", count_in_words(use->fields[index].accesses).text,
            share_in_words(use->fields[index].accesses, use->accesses).text,
            use->fields[index].is_shared ? '*' : ' ');
  fprintf(terminal->stream, "  %s%-*s%s  %s%s\n", terminal->bold, name_width, field->name,
          terminal->plain, field->type_name,
          field->flags & MEMPROF_FIELD_INHERITED ? "  (inherited)" : "");
}

static void print_fields(const struct terminal *terminal, const struct layout_use *use) {
  enum { NAME_WIDTH_LIMIT = 32, ACCESS_COLUMNS = 22 };
  const struct type_layout *layout = use->layout;
  int width = (int)strlen("Field");
  for (size_t index = 0; index < layout->field_count; index++)
    width = MAX(width, (int)strnlen(layout->fields[index].name, NAME_WIDTH_LIMIT));
  fprintf(terminal->stream, "\n  %s%7s %7s%s  %-*s  Type%s\n", terminal->dim, "Offset", "Size",
          use->fields ? "      Accesses        " : "", width, "Field", terminal->plain);
  for (uint64_t index = 0, end = 0, line = 0; index <= layout->field_count; index++) {
    const uint64_t before = end, hole = hole_before(layout, index, &end);
    if (hole)
      fprintf(terminal->stream, "  %7lu %7lu%*s  %s(%s)%s\n", before, hole,
              use->fields ? ACCESS_COLUMNS : 0, "", terminal->alarm,
              index < layout->field_count ? "hole" : "padding at the end", terminal->plain);
    if (index == layout->field_count)
      break;
    if (layout->fields[index].bit_offset / 8 / CACHE_LINE > line) {
      line = layout->fields[index].bit_offset / 8 / CACHE_LINE;
      fprintf(terminal->stream, "  %s------- cache line %lu, from byte %lu%s\n", terminal->dim,
              line + 1, line * CACHE_LINE, terminal->plain);
    }
    print_field(terminal, use, index, width);
  }
}

static uint64_t cache_lines_of(const struct type_layout *layout) {
  return (layout->size + CACHE_LINE - 1) / CACHE_LINE;
}

static void print_layout(const struct terminal *terminal, const struct analysis *analysis,
                         const struct layout_use *use) {
  const struct type_layout *layout = use->layout;
  const char *order;
  const uint64_t smallest = layout_reordered_size(layout, &order), padding = layout_padding(layout);
  bool is_any_shared = false;
  fprintf(terminal->stream, "%s%s%s: %s, aligned to %lu, %s", terminal->bold, layout->name,
          terminal->plain, count_of(layout->size, "byte").text, layout->alignment,
          count_of(cache_lines_of(layout), "cache line").text);
  fprintf(terminal->stream, padding ? ", %s of padding\n" : "\n", count_of(padding, "byte").text);
  print_count(terminal, analysis, METRIC_PEAK, "at the peak", use->peak);
  print_count(terminal, analysis, METRIC_LEAKED, "live", use->live);
  print_count(terminal, analysis, METRIC_BYTES, "allocated in all", use->allocated);
  if (layout->field_count)
    print_fields(terminal, use);
  for (size_t index = 0; use->fields && index < layout->field_count; index++)
    is_any_shared |= use->fields[index].is_shared;
  if (is_any_shared)
    fputs("\n  * Counted together with a neighbour in the same 8 bytes.\n", terminal->stream);
  if (layout->flags & MEMPROF_LAYOUT_PARTIAL)
    fputs("\n  Some members are unknown or in a virtual base, so holes are not shown.\n",
          terminal->stream);
  if (order)
    fprintf(terminal->stream, "\n  In the order %s it would have %s.\n", order,
            count_of(smallest, "byte").text);
}

static json_t *json_count(const struct analysis *analysis, enum metric metric,
                          struct object_count count) {
  return metric_is_in(analysis->profile, metric)
             ? json_pack("{so so}", "instances", json_amount(count.objects), "bytes",
                         json_amount(count.bytes))
             : json_null();
}

static json_t *json_field(const struct layout_use *use, size_t index) {
  const struct layout_field *field = &use->layout->fields[index];
  const bool is_bits = field->flags & MEMPROF_FIELD_BITS;
  return json_pack("{ss ss so so so? so? so sb so? sb}", "name", field->name, "type",
                   field->type_name, "offset", json_amount(field->bit_offset / 8), "size",
                   json_amount(end_of(field) - field->bit_offset / 8), "first_bit",
                   is_bits ? json_amount(field->bit_offset % 8) : NULL, "bits",
                   is_bits ? json_amount(field->bit_size) : NULL, "cache_line",
                   json_amount(field->bit_offset / 8 / CACHE_LINE), "inherited",
                   (field->flags & MEMPROF_FIELD_INHERITED) != 0, "accesses",
                   use->fields ? json_amount(use->fields[index].accesses) : NULL, "shares_accesses",
                   use->fields && use->fields[index].is_shared);
}

static json_t *json_layout(const struct analysis *analysis, const struct layout_use *use) {
  const struct type_layout *layout = use->layout;
  const bool is_partial = layout->flags & MEMPROF_LAYOUT_PARTIAL;
  const char *order;
  const uint64_t smallest = layout_reordered_size(layout, &order);
  json_t *fields = json_array(), *holes = is_partial ? json_null() : json_array();
  for (uint64_t index = 0, end = 0; index <= layout->field_count; index++) {
    const uint64_t before = end, hole = hole_before(layout, index, &end);
    if (hole)
      json_array_append_new(
          holes, json_pack("{so so}", "offset", json_amount(before), "size", json_amount(hole)));
    if (index < layout->field_count)
      json_array_append_new(fields, json_field(use, index));
  }
  return json_pack(
      "{ss so so so so? so ss? so so so so so}", "type", layout->name, "size",
      json_amount(layout->size), "alignment", json_amount(layout->alignment), "cache_lines",
      json_amount(cache_lines_of(layout)), "padding",
      is_partial ? NULL : json_amount(layout_padding(layout)), "reordered_size",
      json_amount(smallest), "order", order, "peak", json_count(analysis, METRIC_PEAK, use->peak),
      "live", json_count(analysis, METRIC_LEAKED, use->live), "allocated",
      json_count(analysis, METRIC_BYTES, use->allocated), "fields", fields, "holes", holes);
}

#define NEEDS_DEBUG_INFO                                                                           \
  "a build with -g. `memprof flags` has only -gmlt, so add -g after its flags"

// Says why no layout matches.
static bool explain_absence(const struct analysis *analysis, const char *pattern, GError **error) {
  g_autofree bool *matching = stacks_of_types(analysis, (char *[]){(char *)pattern, NULL});
  FOR_EACH_STACK(stack, analysis) {
    if (matching[stack])
      return FAILURE(error, "only the name of %s is known; its layout takes " NEEDS_DEBUG_INFO,
                     block_type_name(analysis->labels[stack].type));
  }
  return FAILURE(error,
                 "no block has a type that matches '%s'; --group type lists the types. A struct's "
                 "type takes " NEEDS_DEBUG_INFO,
                 printable_interned(pattern));
}

bool print_layouts(const struct terminal *terminal, const struct analysis *analysis,
                   const char *pattern, size_t top, bool wants_json, GError **error) {
  g_autoptr(GArray) uses = find_layouts(analysis, pattern);
  if (!uses->len)
    return explain_absence(analysis, pattern, error);
  const size_t shown = top ? MIN(top, uses->len) : uses->len;
  json_t *array = wants_json ? json_array() : NULL;
  for (size_t index = 0; index < shown; index++) {
    const struct layout_use *use = &g_array_index(uses, struct layout_use, index);
    if (array) {
      json_array_append_new(array, json_layout(analysis, use));
    } else {
      fputs(index ? "\n" : "", terminal->stream);
      print_layout(terminal, analysis, use);
    }
  }
  if (array)
    json_print(terminal->stream,
               json_pack("{si so}", "version", JSON_FORM_VERSION, "layouts", array));
  else if (shown < uses->len)
    fprintf(terminal->stream, "\n%zu more match; see --top.\n", uses->len - shown);
  return true;
}
