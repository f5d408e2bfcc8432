#include "profile/symbol_table.h"

#include "profile/profile.h"
#include "profile/type_table.h"

enum { INLINING_LIMIT = 1024 };

static guint hash_key(const void *key) {
  return (guint)hash_add(((const struct name_key *)key)->span,
                         ((const struct name_key *)key)->address);
}

static gboolean keys_are_equal(const void *left, const void *right) {
  return !memcmp(left, right, sizeof(struct name_key));
}

// The table maps a module's interned identity to a set of `struct naming`.
GHashTable *symbol_table_new(void) {
  return g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_hash_table_unref);
}

const struct naming *symbol_table_find(GHashTable *table, const struct module *module,
                                       struct name_key key) {
  GHashTable *namings = g_hash_table_lookup(table, module->identity);
  return namings ? g_hash_table_lookup(namings, &key) : NULL;
}

static bool is_better(GHashTable *table, const struct module *module, struct name_key key,
                      uint64_t source) {
  const struct naming *known = symbol_table_find(table, module, key);
  return !known || known->source < source;
}

void symbol_table_add(GHashTable *table, const struct module *module, struct name_key key,
                      enum memprof_name_source source, const GArray *calls) {
  if (!is_better(table, module, key, source))
    return;
  if (!g_hash_table_contains(table, module->identity))
    g_hash_table_insert(table, (char *)module->identity,
                        g_hash_table_new_full(hash_key, keys_are_equal, g_free, NULL));
  const size_t size = calls->len * sizeof(struct named_call);
  struct naming *naming = g_malloc(sizeof *naming + size);
  *naming = (struct naming){key, source, calls->len, .typing = {0}};
  memcpy(naming->calls, calls->data, size);
  g_hash_table_add(g_hash_table_lookup(table, module->identity), naming);
}

GArray *symbol_table_keys(GHashTable *table, const struct module *module,
                          enum memprof_name_source source) {
  GArray *keys = g_array_new(FALSE, FALSE, sizeof(struct name_key));
  GHashTable *namings = g_hash_table_lookup(table, module->identity);
  if (!namings)
    return keys;
  GHashTableIter place;
  g_hash_table_iter_init(&place, namings);
  for (void *naming; g_hash_table_iter_next(&place, &naming, NULL);)
    if (((const struct naming *)naming)->source == source)
      g_array_append_val(keys, ((const struct naming *)naming)->key);
  return keys;
}

void symbol_table_set_type(GHashTable *table, const struct module *module, uint64_t address,
                           struct frame_type typing) {
  struct naming *naming =
      (struct naming *)symbol_table_find(table, module, (struct name_key){address, 0});
  if (naming)
    naming->typing = typing;
}

// Adds the frame types of a raw profile, whose names have been added. Of several inputs, the first
// that has a type for a frame counts.
static bool read_frame_types(GHashTable *table, const struct raw_parts *parts,
                             const struct module *const *modules, GError **error) {
  g_autoptr(GPtrArray) types = type_table_decode(parts->frame_type_table, error);
  for (size_t index = 0; types && index < parts->frame_types.count; index++) {
    const struct memprof_frame_type row =
        RAW_ROW(&parts->frame_types, struct memprof_frame_type, index);
    if (row.segment >= parts->segments.count || row.type >= types->len)
      return FAILURE(error, "corrupt: the type of frame %zu refers to nothing", index + 1);
    const struct naming *known =
        symbol_table_find(table, modules[row.segment], (struct name_key){row.address, 0});
    if (known && !known->typing.type && !(known->typing.flags & MEMPROF_FRAME_CONFLICT))
      symbol_table_set_type(table, modules[row.segment], row.address,
                            (struct frame_type){types->pdata[row.type], (uint32_t)row.flags, true});
  }
  return types;
}

// Interns a text on its first use, since interned texts are never freed.
static const char *text_of(const GPtrArray *texts, const char **interned, uint64_t number) {
  if (number && !interned[number])
    interned[number] = g_intern_string(texts->pdata[number - 1]);
  return interned[number];
}

bool symbol_table_read(GHashTable *table, const struct raw_parts *parts,
                       const struct module *const *modules, GError **error) {
  g_autoptr(GPtrArray) texts = g_ptr_array_new();
  g_autoptr(GArray) calls = g_array_new(FALSE, FALSE, sizeof(struct named_call));
  for (size_t at = 0; at < parts->name_texts.size;
       at += strlen((const char *)parts->name_texts.start + at) + 1)
    g_ptr_array_add(texts, (char *)parts->name_texts.start + at);
  g_autofree const char **interned = g_new0(const char *, texts->len + 1);
  for (size_t index = 0; index < parts->names.count; index++) {
    struct memprof_name row, next = {.segment = UINT64_MAX};
    raw_table_row(&parts->names, index, &row, sizeof row);
    if (index + 1 < parts->names.count)
      raw_table_row(&parts->names, index + 1, &next, sizeof next);
    if (row.segment >= parts->segments.count || MAX(row.symbol, row.file) > texts->len ||
        !row.source || calls->len == INLINING_LIMIT)
      return FAILURE(error, "corrupt: name %zu refers to nothing, or is inlined too deeply",
                     index + 1);
    const struct name_key key = {row.address, row.span};
    const enum memprof_name_source source = MIN(row.source, MEMPROF_NAMED_BY_DWARF);
    if (is_better(table, modules[row.segment], key, source))
      g_array_append_vals(
          calls,
          (&(struct named_call){text_of(texts, interned, row.symbol),
                                text_of(texts, interned, row.file), (int)MIN(row.line, INT_MAX),
                                (int)MIN(row.function_line, INT_MAX)}),
          1);
    if (next.segment == row.segment && next.address == row.address && next.span == row.span)
      continue;
    if (calls->len)
      symbol_table_add(table, modules[row.segment], key, source, calls);
    g_array_set_size(calls, 0);
  }
  return read_frame_types(table, parts, modules, error);
}

static uint64_t number_of(GHashTable *numbers, GByteArray *texts, const char *text) {
  if (text && !g_hash_table_contains(numbers, text)) {
    g_hash_table_insert(numbers, (char *)text, GSIZE_TO_POINTER(g_hash_table_size(numbers) + 1));
    g_byte_array_append(texts, (const uint8_t *)text, (guint)strlen(text) + 1);
  }
  return GPOINTER_TO_SIZE(g_hash_table_lookup(numbers, text));
}

void append_chunk(GByteArray *chunks, enum memprof_chunk_tag tag, const GByteArray *contents) {
  const struct memprof_chunk_header header = {tag, contents->len};
  g_byte_array_append(chunks, (const uint8_t *)&header, sizeof header);
  g_byte_array_append(chunks, contents->data, contents->len);
  g_byte_array_append(chunks, (uint8_t[MEMPROF_RAW_ALIGNMENT]){0},
                      -contents->len % MEMPROF_RAW_ALIGNMENT);
}

// Appends the chunks of frame types, if any frame has been examined.
static void append_frame_types(GByteArray *chunks, GHashTable *table,
                               const struct module *const *modules, const GArray *const *keys,
                               size_t segment_count) {
  g_autoptr(type_table) types = type_table_new();
  g_autoptr(GByteArray) rows = g_byte_array_new();
  const uint64_t words = sizeof(struct memprof_frame_type) / sizeof words;
  g_byte_array_append(rows, (const uint8_t *)&words, sizeof words);
  for (size_t segment = 0; segment < segment_count; segment++)
    for (size_t index = 0; keys[segment] && index < keys[segment]->len; index++) {
      const struct naming *naming = symbol_table_find(
          table, modules[segment], g_array_index(keys[segment], struct name_key, index));
      if (!naming || !naming->typing.is_examined)
        continue;
      const struct memprof_frame_type row = {segment, naming->key.address,
                                             type_table_number(types, naming->typing.type),
                                             naming->typing.flags};
      g_byte_array_append(rows, (const uint8_t *)&row, sizeof row);
    }
  if (rows->len == sizeof words)
    return;
  g_autoptr(GByteArray) encoded = type_table_encode(types);
  append_chunk(chunks, MEMPROF_CHUNK_FRAME_TYPE_TABLE, encoded);
  append_chunk(chunks, MEMPROF_CHUNK_FRAME_TYPES, rows);
}

GByteArray *symbol_table_write(GHashTable *table, const struct module *const *modules,
                               const GArray *const *keys, size_t segment_count) {
  g_autoptr(GHashTable) numbers = g_hash_table_new(NULL, NULL);
  g_autoptr(GByteArray) texts = g_byte_array_new(), rows = g_byte_array_new();
  const uint64_t words = sizeof(struct memprof_name) / sizeof words;
  g_byte_array_append(rows, (const uint8_t *)&words, sizeof words);
  for (size_t segment = 0; segment < segment_count; segment++)
    for (size_t index = 0; keys[segment] && index < keys[segment]->len; index++) {
      const struct naming *naming = symbol_table_find(
          table, modules[segment], g_array_index(keys[segment], struct name_key, index));
      for (size_t depth = 0; naming && depth < MIN(naming->count, INLINING_LIMIT); depth++) {
        const struct named_call *call = &naming->calls[depth];
        struct memprof_name row = {segment,
                                   naming->key.address,
                                   naming->key.span,
                                   naming->source,
                                   number_of(numbers, texts, call->symbol),
                                   0,
                                   (uint64_t)call->line,
                                   (uint64_t)call->function_line};
        row.file = number_of(numbers, texts, call->file);
        g_byte_array_append(rows, (const uint8_t *)&row, sizeof row);
      }
    }
  GByteArray *chunks = g_byte_array_new();
  append_chunk(chunks, MEMPROF_CHUNK_NAME_TEXTS, texts);
  append_chunk(chunks, MEMPROF_CHUNK_NAMES, rows);
  append_frame_types(chunks, table, modules, keys, segment_count);
  return chunks;
}
