#include "analysis/sites/layouts.h"

#include "analysis/sites/site_types.h"

// Matching buckets to fields takes their product, which stays under a second with this.
enum { WORK_LIMIT = 1 << 24 };

// Whether the field overlaps the bucket at `start`, an offset in a block of this type.
static bool overlaps(const struct block_type *type, const struct layout_field *field,
                     uint64_t start) {
  const bool is_array = type->form == MEMPROF_FORM_ARRAY;
  const uint64_t end = field->flags & MEMPROF_FIELD_FLEXIBLE && !is_array
                           ? UINT64_MAX
                           : (field->bit_offset + field->bit_size + 7) / 8;
  for (uint64_t byte = MAX(start, type->offset); byte < start + MEMPROF_BUCKET_BYTES; byte++) {
    const uint64_t offset = is_array ? byte % type->element->size : byte - type->offset;
    if (field->bit_offset / 8 <= offset && offset < end)
      return true;
  }
  return false;
}

// Adds the histogram of blocks of this type to its element's fields. Returns false, and adds
// nothing, if the places of the fields are unknown.
static bool add_histogram(const struct block_type *type, const uint64_t *buckets, size_t count,
                          struct field_use *uses) {
  const struct type_layout *layout = type->element;
  if (!count || !layout || !layout->size || !layout->field_count ||
      (type->form > MEMPROF_FORM_ARRAY && !type->offset))
    return false;
  // The fields of an array repeat after this many buckets, which hold 8 elements.
  const size_t period = type->form == MEMPROF_FORM_ARRAY ? MIN(count, layout->size) : count;
  if (period > WORK_LIMIT / layout->field_count)
    return false;
  g_autoptr(GPtrArray) touched = g_ptr_array_new();
  for (size_t bucket = 0; bucket < period; bucket++) {
    uint64_t sum = 0;
    for (size_t index = bucket; index < count; index += period)
      add_to(&sum, buckets[index]);
    g_ptr_array_set_size(touched, 0);
    for (size_t index = 0; sum && index < layout->field_count; index++)
      if (overlaps(type, &layout->fields[index], bucket * MEMPROF_BUCKET_BYTES))
        g_ptr_array_add(touched, &uses[index]);
    for (size_t index = 0; index < touched->len; index++) {
      struct field_use *use = touched->pdata[index];
      add_to(&use->accesses, sum);
      use->is_shared |= touched->len > 1;
    }
  }
  return true;
}

// Counts the objects in `blocks` of this type, which have `bytes`.
static void count_objects(struct object_count *count, const struct block_type *type,
                          uint64_t blocks, uint64_t bytes) {
  const struct type_layout *layout = type->element;
  const uint64_t objects =
      type->form == MEMPROF_FORM_ARRAY && layout->size ? bytes / layout->size : blocks;
  const bool is_flexible = type->form == MEMPROF_FORM_OBJECT && layout->field_count &&
                           layout->fields[layout->field_count - 1].flags & MEMPROF_FIELD_FLEXIBLE;
  uint64_t own;
  if (is_flexible || !layout->size || !g_uint64_checked_mul(&own, objects, layout->size))
    own = bytes;
  add_to(&count->objects, objects);
  add_to(&count->bytes, own);
}

static void add_stack(const struct analysis *analysis, uint32_t number, struct layout_use *use) {
  const struct block_type *type = analysis->labels[number].type;
  const struct measures own = stack_measures(analysis->profile, number);
  const struct stack *stack = profile_stack(analysis->profile, number);
  count_objects(&use->peak, type, own.figures.peak_blocks, own.figures.peak_bytes);
  count_objects(&use->live, type, own.figures.live_blocks, own.figures.live_bytes);
  count_objects(&use->allocated, type, own.mib.alloc_count, own.mib.total_size);
  if (!stack->bucket_count || !metric_is_in(analysis->profile, METRIC_ACCESSES) ||
      (stack->has_shared_buckets && asks_for_threads(analysis->options)))
    return;
  struct field_use *fields = use->fields ?: g_new0(struct field_use, use->layout->field_count + 1);
  if (add_histogram(type, stack->buckets, stack->bucket_count, fields)) {
    use->fields = fields;
    for (size_t bucket = 0; bucket < stack->bucket_count; bucket++)
      add_to(&use->accesses, stack->buckets[bucket]);
  } else if (!use->fields) {
    g_free(fields);
  }
}

static void clear_use(void *use) { g_free(((struct layout_use *)use)->fields); }

static int larger_first(const void *left, const void *right) {
  const struct layout_use *first = left, *second = right;
  return COMPARE(MAX(second->peak.bytes, second->live.bytes),
                 MAX(first->peak.bytes, first->live.bytes))
             ?: COMPARE(second->allocated.bytes, first->allocated.bytes);
}

GArray *find_layouts(const struct analysis *analysis, const char *pattern) {
  GArray *uses = g_array_new(FALSE, FALSE, sizeof(struct layout_use));
  g_autofree bool *matching = stacks_of_types(analysis, (char *[]){(char *)pattern, NULL});
  struct index index = {0};
  g_array_set_clear_func(uses, clear_use);
  FOR_EACH_STACK(stack, analysis) {
    const struct block_type *type = analysis->labels[stack].type;
    if (!matching[stack] || !type || !type->element || !type->element->size)
      continue;
    const uint32_t number =
        index_intern(&index, uses, &(struct layout_use){.layout = type->element}, sizeof(void *));
    add_stack(analysis, stack, &g_array_index(uses, struct layout_use, number));
  }
  index_clear(&index);
  g_array_sort(uses, larger_first);
  return uses;
}

const struct block_type *busiest_type(const struct analysis *analysis, const struct site *site) {
  return analysis->labels[heaviest_stack(analysis, site, METRIC_ACCESSES)].type;
}

GArray *busiest_histogram(const struct analysis *analysis, const struct site *site,
                          bool by_element) {
  GArray *sum = site_histogram(analysis, site);
  if (!sum->len)
    return sum;
  const struct block_type *type = busiest_type(analysis, site);
  const struct type_layout *element =
      by_element && type && type->form == MEMPROF_FORM_ARRAY ? type->element : NULL;
  const size_t period =
      element && element->field_count && element->size && !(element->size % MEMPROF_BUCKET_BYTES)
          ? MAX(element->size / MEMPROF_BUCKET_BYTES, 1)
          : SIZE_MAX;
  g_array_set_size(sum, 0);
  FOR_EACH_STACK_OF(number, analysis, site) {
    const struct stack *stack = profile_stack(analysis->profile, number);
    if (analysis->labels[number].type != type)
      continue;
    g_array_set_size(sum, MAX(sum->len, MIN(stack->bucket_count, period)));
    for (size_t bucket = 0; bucket < stack->bucket_count; bucket++)
      add_to(&g_array_index(sum, uint64_t, bucket % period), stack->buckets[bucket]);
  }
  return sum;
}

GPtrArray *hot_fields(const struct analysis *analysis, const struct site *site,
                      uint64_t threshold) {
  GPtrArray *names = g_ptr_array_new();
  const struct block_type *type = busiest_type(analysis, site);
  if (!type || !type->element)
    return names;
  g_autoptr(GArray) histogram = busiest_histogram(analysis, site, true);
  g_autofree struct field_use *uses = g_new0(struct field_use, type->element->field_count + 1);
  uint64_t *buckets = (uint64_t *)histogram->data;
  for (size_t bucket = 0; bucket < histogram->len; bucket++)
    buckets[bucket] = buckets[bucket] >= threshold;
  add_histogram(type, buckets, histogram->len, uses);
  for (size_t index = 0; index < type->element->field_count; index++)
    if (uses[index].accesses)
      g_ptr_array_add(names, (char *)type->element->fields[index].name);
  if (names->len == type->element->field_count)
    g_ptr_array_set_size(names, 0);
  return names;
}
