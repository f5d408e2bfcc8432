// pprof's gzipped protocol buffer, with Go's four heap sample types and our other metrics.

#include "export/pprof.h"

#include "export/formats.h"
#include "pprof.pb-c.h"
#include "support/compression.h"
#include "support/text.h"
#include "views/notes.h"

// Each module gets this much of a made-up address space.
enum { MODULE_SHIFT = 40 };

// A column is one of our metrics, or else the live blocks or bytes, libc's own included.
enum { LIVE_BLOCKS = METRIC_COUNT + 1, LIVE_BYTES };
enum { GO_COLUMNS = 4 };

static const struct column {
  const char *name;
  bool is_bytes;
  int figure;
  enum metric stands_for;
} columns[] = {
    {"alloc_objects", false, METRIC_ALLOCATIONS, METRIC_ALLOCATIONS},
    {"alloc_space", true, METRIC_BYTES, METRIC_BYTES},
    {"inuse_objects", false, LIVE_BLOCKS, METRIC_LEAKED},
    {"inuse_space", true, LIVE_BYTES, METRIC_LEAKED},
    {"peak_space", true, METRIC_PEAK, METRIC_PEAK},
    {"temporary_objects", false, METRIC_TEMPORARY, METRIC_TEMPORARY},
    {"accesses", false, METRIC_ACCESSES, METRIC_ACCESSES},
    {"cold_space", true, METRIC_COLD, METRIC_COLD},
    {"mapped_space", true, METRIC_MAPPED, METRIC_MAPPED},
    {"lost_space", true, METRIC_LOST, METRIC_LOST},
    {"reads", false, METRIC_READS, METRIC_READS},
    {"writes", false, METRIC_WRITES, METRIC_WRITES},
};

struct builder {
  const struct analysis *analysis;
  Pprof__Profile message;
  GPtrArray *owned;
  GArray *strings; // Interned.
  GHashTable *function_numbers;
  const struct served_pprof *served; // NULL for an export.
  const struct column *last_column;
  struct index string_index;
};

struct remembered {
  uint64_t key;
  int64_t values[GO_COLUMNS];
};

static int64_t value_in(const struct analysis *analysis, uint32_t stack,
                        const struct column *column) {
  const uint64_t value =
      column->figure == LIVE_BLOCKS  ? MEASURE(analysis->profile, stack, figures.live_blocks)
      : column->figure == LIVE_BYTES ? MEASURE(analysis->profile, stack, figures.live_bytes)
                                     : stack_value(analysis, stack, column->stands_for);
  return (int64_t)MIN(value, INT64_MAX);
}

GHashTable *pprof_remember(const struct analysis *analysis) {
  GHashTable *table = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
  g_autofree uint64_t *keys = profile_stack_keys(analysis->profile);
  FOR_EACH_STACK(stack, analysis) {
    struct remembered remembered = {.key = keys[stack]};
    for (size_t index = 0; index < GO_COLUMNS; index++)
      remembered.values[index] = value_in(analysis, stack, &columns[index]);
    g_hash_table_add(table, g_memdup2(&remembered, sizeof remembered));
  }
  return table;
}

static void *own(struct builder *builder, size_t count, size_t size) {
  void *memory = g_malloc0_n(count + 1, size);
  g_ptr_array_add(builder->owned, memory);
  return memory;
}

#define RESERVE(field, count) ((field) = own(builder, count, sizeof(uint64_t)))

static int64_t string_number(struct builder *builder, const char *text) {
  text = g_intern_string(text ?: "");
  return index_intern(&builder->string_index, builder->strings, &text, sizeof text);
}

static Pprof__ValueType *value_type(struct builder *builder, const char *name, bool is_bytes) {
  Pprof__ValueType *type = own(builder, 0, sizeof *type);
  pprof__value_type__init(type);
  type->type = string_number(builder, name);
  type->unit = string_number(builder, is_bytes ? "bytes" : "count");
  return type;
}

static uint64_t function_number(struct builder *builder, const struct call *call) {
  int64_t name = string_number(builder, call->name), file = string_number(builder, call->file);
  void *key = (void *)(name << 32 | file);
  Pprof__Function *function = g_hash_table_lookup(builder->function_numbers, key);
  if (!function) {
    pprof__function__init(function = own(builder, 0, sizeof *function));
    builder->message.function[builder->message.n_function++] = function;
    function->id = builder->message.n_function;
    function->name = name;
    // Where the two names are equal, pprof rewrites them as it sees fit.
    function->system_name =
        call->full_name == call->name ? 0 : string_number(builder, call->full_name);
    function->filename = file;
    function->start_line = call->function_line;
    g_hash_table_insert(builder->function_numbers, key, function);
  }
  return function->id;
}

static void add_mapping(struct builder *builder, const struct module *module) {
  Pprof__Mapping *mapping = own(builder, 0, sizeof *mapping);
  pprof__mapping__init(mapping);
  mapping->id = module->number + 1;
  mapping->memory_start = mapping->id << MODULE_SHIFT;
  mapping->memory_limit = (mapping->id + 1) << MODULE_SHIFT;
  mapping->filename = string_number(builder, printable_interned(module->path ?: ""));
  mapping->build_id = string_number(builder, module->build_id);
  mapping->has_functions = mapping->has_filenames = true;
  mapping->has_line_numbers = mapping->has_inline_frames = true;
  builder->message.mapping[builder->message.n_mapping++] = mapping;
}

// Adds a pprof location: the calls of a frame from `first_call` outwards. Its id is `first_call`
// plus 1.
static void add_location(struct builder *builder, uint32_t first_call) {
  const struct analysis *analysis = builder->analysis;
  uint32_t number = analysis_call(analysis, first_call)->frame;
  const struct frame *frame = profile_frame(analysis->profile, number);
  struct call_range calls = analysis->symbols.calls_of_frame[number];
  Pprof__Location *location = own(builder, 0, sizeof *location);
  pprof__location__init(location);
  location->id = first_call + 1;
  location->mapping_id = frame->module ? frame->module->number + 1 : 0;
  location->address = analysis_call(analysis, first_call)->is_label
                          ? 0
                          : (location->mapping_id << MODULE_SHIFT) + frame->address;
  RESERVE(location->line, calls.count);
  for (uint32_t call = first_call; call < calls.first + calls.count; call++) {
    Pprof__Line *line = location->line[location->n_line++] = own(builder, 0, sizeof *line);
    pprof__line__init(line);
    line->function_id = function_number(builder, analysis_call(analysis, call));
    line->line = analysis_call(analysis, call)->line;
  }
  builder->message.location[builder->message.n_location++] = location;
}

static void add_sample(struct builder *builder, uint32_t stack, const struct remembered *earlier,
                       bool *has_location) {
  const struct analysis *analysis = builder->analysis;
  const struct stack *figures = profile_stack(analysis->profile, stack);
  int64_t values[G_N_ELEMENTS(columns)];
  size_t count = 0;
  bool is_empty = builder->served;
  for (const struct column *column = columns; column <= builder->last_column; column++)
    if (metric_is_in(analysis->profile, column->stands_for)) {
      values[count] = value_in(analysis, stack, column) - (earlier ? earlier->values[count] : 0);
      is_empty &= !values[count++];
    }
  if (is_empty)
    return;
  g_autoptr(GArray) calls = stack_calls(analysis, stack);
  Pprof__Sample *sample = own(builder, 0, sizeof *sample);
  pprof__sample__init(sample);
  RESERVE(sample->location_id, figures->depth);
  for (size_t index = 0; index < calls->len; index++) {
    uint32_t call = g_array_index(calls, uint32_t, index);
    if (index && analysis_call(analysis, g_array_index(calls, uint32_t, index - 1))->is_inlined)
      continue;
    if (!has_location[call])
      add_location(builder, call);
    has_location[call] = true;
    sample->location_id[sample->n_location_id++] = call + 1;
  }
  memcpy(RESERVE(sample->value, count), values, count * sizeof *values);
  sample->n_value = count;
  builder->message.sample[builder->message.n_sample++] = sample;
}

static void build(struct builder *builder, enum metric shown_first) {
  const struct analysis *analysis = builder->analysis;
  const struct profile *profile = analysis->profile;
  Pprof__Profile *message = &builder->message;
  string_number(builder, "");
  RESERVE(message->sample_type, G_N_ELEMENTS(columns));
  for (const struct column *column = columns; column <= builder->last_column; column++) {
    if (metric_is_in(profile, column->stands_for))
      message->sample_type[message->n_sample_type++] =
          value_type(builder, column->name, column->is_bytes);
    if (column->stands_for == shown_first)
      message->default_sample_type = string_number(builder, column->name);
  }
  message->period_type = value_type(builder, "space", true);
  message->period = (int64_t)MAX(profile->run.sample_interval, 1);
  message->duration_nanos = (int64_t)(profile->run.duration * 1000 * 1000);
  g_autoptr(GPtrArray) notes = notes_of(analysis);
  RESERVE(message->comment, notes->len);
  for (size_t index = 0; index < notes->len; index++)
    message->comment[message->n_comment++] = string_number(builder, notes->pdata[index]);

  RESERVE(message->mapping, profile->modules->len);
  for (size_t number = 0; number < profile->modules->len; number++)
    add_mapping(builder, profile->modules->pdata[number]);
  RESERVE(message->function, analysis->symbols.calls->len);
  RESERVE(message->location, analysis->symbols.calls->len);
  RESERVE(message->sample, profile->stacks->len);
  bool *has_location = own(builder, analysis->symbols.calls->len, sizeof *has_location);
  GHashTable *earlier = builder->served ? builder->served->earlier : NULL;
  g_autofree uint64_t *keys = earlier ? profile_stack_keys(profile) : NULL;
  FOR_EACH_STACK(stack, analysis) {
    add_sample(builder, stack, earlier ? g_hash_table_lookup(earlier, &keys[stack]) : NULL,
               has_location);
  }
  if (builder->served) {
    message->time_nanos = g_get_real_time() * 1000;
    message->duration_nanos = (int64_t)builder->served->milliseconds_since * 1000 * 1000;
  }
  message->string_table = (char **)builder->strings->data;
  message->n_string_table = builder->strings->len;
}

static bool write_packed(FILE *stream, const void *message, GError **error) {
  g_autofree uint8_t *packed = g_malloc(pprof__profile__get_packed_size(message));
  (void)error;
  fwrite(packed, 1, pprof__profile__pack(message, packed), stream);
  return true;
}

static bool write_message(FILE *stream, const struct analysis *analysis, enum metric shown_first,
                          const struct served_pprof *served, GError **error) {
  g_autoptr(GPtrArray) owned = g_ptr_array_new_with_free_func(g_free);
  g_autoptr(GArray) strings = g_array_new(FALSE, FALSE, sizeof(char *));
  g_autoptr(GHashTable) function_numbers = g_hash_table_new(NULL, NULL);
  const struct column *last = columns + (served ? GO_COLUMNS : G_N_ELEMENTS(columns)) - 1;
  struct builder builder = {
      analysis, PPROF__PROFILE__INIT, owned, strings, function_numbers, served, last, {0}};
  build(&builder, shown_first);
  index_clear(&builder.string_index);
  return write_compressed(stream, &(struct compressed){write_packed, &builder.message}, error);
}

bool write_pprof(FILE *stream, const void *job, GError **error) {
  const struct analysis *analysis = ((const struct export_job *)job)->analyses[AFTER];
  return write_message(stream, analysis, job_metric(job, usual_metric(analysis->profile)), NULL,
                       error);
}

bool write_served_pprof(FILE *stream, const void *served, GError **error) {
  const struct served_pprof *form = served;
  return write_message(stream, form->analysis, form->shown_first, form, error);
}
