#include "export/pprof_message.h"

#include "pprof.pb-c.h"
#include "support/compression.h"

// The entries of one kind that the samples use.
struct used {
  GArray *ids;         // By index in the table of frames: the entry's id, or 0.
  GPtrArray *messages; // By id, minus 1.
};

struct pprof_message {
  const struct pprof_frames *frames;
  GPtrArray *owned, *types, *samples, *strings;
  GHashTable *string_numbers;
  GArray *comments;
  struct used mappings, functions, locations;
  int64_t default_type;
};

// Returns zeroed memory that lasts as long as the message.
static void *own(struct pprof_message *self, size_t count, size_t size) {
  void *memory = g_malloc0_n(count, size);
  g_ptr_array_add(self->owned, memory);
  return memory;
}

// Returns the index of a text, which may be NULL, in the string table.
static int64_t string_number(struct pprof_message *self, const char *text) {
  void *number;
  text = text ?: "";
  if (!g_hash_table_lookup_extended(self->string_numbers, text, NULL, &number)) {
    number = GUINT_TO_POINTER(self->strings->len);
    g_hash_table_insert(self->string_numbers, (char *)text, number);
    g_ptr_array_add(self->strings, (char *)text);
  }
  return GPOINTER_TO_UINT(number);
}

static struct used used_new(void) {
  return (struct used){g_array_new(FALSE, TRUE, sizeof(uint32_t)),
                       g_ptr_array_new_with_free_func(g_free)};
}

// Stores the id of entry `number` in `*id`. If the entry had none yet, it returns a new message of
// `size` bytes for the caller to fill in, and otherwise NULL.
static void *use(struct used *used, uint32_t number, size_t size, uint64_t *id) {
  if (number >= used->ids->len)
    g_array_set_size(used->ids, number + 1);
  uint32_t *known = &g_array_index(used->ids, uint32_t, number);
  void *message = *known ? NULL : g_malloc(size);
  if (message) {
    g_ptr_array_add(used->messages, message);
    *known = used->messages->len;
  }
  *id = *known;
  return message;
}

struct pprof_message *pprof_message_new(const struct pprof_frames *frames) {
  struct pprof_message *self = g_new(struct pprof_message, 1);
  *self = (struct pprof_message){.frames = frames,
                                 .owned = g_ptr_array_new_with_free_func(g_free),
                                 .types = g_ptr_array_new(),
                                 .samples = g_ptr_array_new(),
                                 .strings = g_ptr_array_new(),
                                 .string_numbers = g_hash_table_new(g_str_hash, g_str_equal),
                                 .comments = g_array_new(FALSE, FALSE, sizeof(int64_t)),
                                 .mappings = used_new(),
                                 .functions = used_new(),
                                 .locations = used_new()};
  string_number(self, "");
  return self;
}

void pprof_message_free(struct pprof_message *self) {
  GPtrArray *lists[] = {self->owned,
                        self->types,
                        self->samples,
                        self->strings,
                        self->mappings.messages,
                        self->functions.messages,
                        self->locations.messages};
  GArray *arrays[] = {self->comments, self->mappings.ids, self->functions.ids, self->locations.ids};
  for (size_t index = 0; index < G_N_ELEMENTS(lists); index++)
    g_ptr_array_unref(lists[index]);
  for (size_t index = 0; index < G_N_ELEMENTS(arrays); index++)
    g_array_unref(arrays[index]);
  g_hash_table_unref(self->string_numbers);
  g_free(self);
}

static Pprof__ValueType *value_type(struct pprof_message *self, const char *name, bool is_bytes) {
  Pprof__ValueType *type = own(self, 1, sizeof *type);
  pprof__value_type__init(type);
  type->type = string_number(self, name);
  type->unit = string_number(self, is_bytes ? "bytes" : "count");
  return type;
}

void pprof_add_type(struct pprof_message *self, const char *name, bool is_bytes, bool is_default) {
  g_ptr_array_add(self->types, value_type(self, name, is_bytes));
  if (is_default)
    self->default_type = string_number(self, name);
}

// mapping_id(), function_id() and location_id() add the entry to the profile at its first use.

static uint64_t mapping_id(struct pprof_message *self, uint32_t number) {
  const struct pprof_mapping *entry = PPROF_ENTRY(self->frames, mapping, number);
  uint64_t id;
  Pprof__Mapping *mapping = use(&self->mappings, number, sizeof *mapping, &id);
  if (!mapping)
    return id;
  pprof__mapping__init(mapping);
  mapping->id = id;
  mapping->memory_start = entry->start;
  mapping->memory_limit = entry->limit;
  mapping->filename = string_number(self, entry->path);
  mapping->build_id = string_number(self, entry->build_id);
  mapping->has_functions = mapping->has_filenames = true;
  mapping->has_line_numbers = mapping->has_inline_frames = true;
  return id;
}

static uint64_t function_id(struct pprof_message *self, uint32_t number) {
  const struct pprof_function *entry = PPROF_ENTRY(self->frames, function, number);
  uint64_t id;
  Pprof__Function *function = use(&self->functions, number, sizeof *function, &id);
  if (!function)
    return id;
  pprof__function__init(function);
  function->id = id;
  function->name = string_number(self, entry->name);
  function->system_name = string_number(self, entry->system_name);
  function->filename = string_number(self, entry->file);
  function->start_line = entry->start_line;
  return id;
}

static uint64_t location_id(struct pprof_message *self, uint32_t number) {
  const struct pprof_location *entry = PPROF_ENTRY(self->frames, location, number);
  uint64_t id;
  Pprof__Location *location = use(&self->locations, number, sizeof *location, &id);
  if (!location)
    return id;
  pprof__location__init(location);
  location->id = id;
  location->mapping_id = mapping_id(self, entry->mapping);
  location->address = entry->address;
  location->n_line = entry->line_count;
  location->line = own(self, entry->line_count, sizeof(Pprof__Line *));
  for (uint32_t index = 0; index < entry->line_count; index++) {
    const struct pprof_line *source = PPROF_ENTRY(self->frames, line, entry->first_line + index);
    Pprof__Line *line = location->line[index] = own(self, 1, sizeof *line);
    pprof__line__init(line);
    line->function_id = function_id(self, source->function);
    line->line = source->line;
  }
  return id;
}

void pprof_add_sample(struct pprof_message *self, const uint32_t *locations, size_t depth,
                      const int64_t *values) {
  if (!self->samples->len) // pprof takes the first mapping for the program.
    mapping_id(self, 0);
  Pprof__Sample *sample = own(self, 1, sizeof *sample);
  pprof__sample__init(sample);
  sample->n_location_id = depth;
  sample->location_id = own(self, depth + self->types->len, sizeof(uint64_t));
  for (size_t index = 0; index < depth; index++)
    sample->location_id[index] = location_id(self, locations[index]);
  sample->n_value = self->types->len;
  sample->value = memcpy(sample->location_id + depth, values, sample->n_value * sizeof *values);
  g_ptr_array_add(self->samples, sample);
}

void pprof_add_comment(struct pprof_message *self, const char *text) {
  const int64_t number = string_number(self, text);
  g_array_append_val(self->comments, number);
}

static bool write_packed(FILE *stream, const void *message, GError **error) {
  g_autofree uint8_t *packed = g_malloc(pprof__profile__get_packed_size(message));
  (void)error;
  fwrite(packed, 1, pprof__profile__pack(message, packed), stream);
  return true;
}

bool pprof_write(FILE *stream, struct pprof_message *self, struct pprof_times times,
                 uint64_t sample_interval, GError **error) {
  Pprof__Profile profile = PPROF__PROFILE__INIT;
  profile.period_type = value_type(self, "space", true);
  profile.period = (int64_t)MAX(sample_interval, 1);
  profile.time_nanos = (int64_t)(times.date * 1000 * 1000);
  profile.duration_nanos = (int64_t)(times.duration * 1000 * 1000);
  profile.default_sample_type = self->default_type;
  profile.comment = (int64_t *)self->comments->data;
  profile.n_comment = self->comments->len;
#define SET_LIST(field, list)                                                                      \
  (profile.field = (void *)(list)->pdata, profile.n_##field = (list)->len)
  SET_LIST(sample_type, self->types);
  SET_LIST(sample, self->samples);
  SET_LIST(mapping, self->mappings.messages);
  SET_LIST(function, self->functions.messages);
  SET_LIST(location, self->locations.messages);
  SET_LIST(string_table, self->strings);
  return write_compressed(stream, &(struct compressed){write_packed, &profile}, error);
}
