#include "profile/type_table.h"

enum { WORD = sizeof(uint64_t) };
// Many rows can share one text, and each is made printable anew. So a text's length has a limit,
// which is four times the longest name that the tool writes.
enum { TEXT_LIMIT = 1 << 16 };
#define SIZE_LIMIT (UINT64_C(1) << 48) // No object is as large, and sums of bits cannot overflow.

enum section { TEXTS, FIELDS, LAYOUTS, TYPES, SECTION_COUNT };

struct type_table {
  GHashTable *numbers; // Of the texts, layouts and types, which are all interned.
  GByteArray *sections[SECTION_COUNT];
  uint64_t counts[SECTION_COUNT];
};

static const uint64_t row_sizes[SECTION_COUNT] = {
    0, sizeof(struct memprof_field), sizeof(struct memprof_layout), sizeof(struct memprof_type)};

struct type_table *type_table_new(void) {
  struct type_table *table = g_new0(struct type_table, 1);
  table->numbers = g_hash_table_new(NULL, NULL);
  for (enum section section = 0; section < SECTION_COUNT; section++) {
    const uint64_t words = row_sizes[section] / WORD;
    table->sections[section] =
        g_byte_array_append(g_byte_array_new(), (const uint8_t *)&words, words ? WORD : 0);
  }
  return table;
}

void type_table_free(struct type_table *table) {
  g_hash_table_unref(table->numbers);
  for (enum section section = 0; section < SECTION_COUNT; section++)
    g_byte_array_unref(table->sections[section]);
  g_free(table);
}

static uint64_t known_number(const struct type_table *table, const void *key) {
  return GPOINTER_TO_SIZE(g_hash_table_lookup(table->numbers, key));
}

// Appends a text or a row, and returns the number that `key` has from now on.
static uint64_t append(struct type_table *table, enum section section, const void *key,
                       const void *row) {
  g_byte_array_append(table->sections[section], row,
                      (guint)(row_sizes[section] ?: strlen(row) + 1));
  g_hash_table_insert(table->numbers, (void *)key, GSIZE_TO_POINTER(++table->counts[section]));
  return table->counts[section];
}

static uint64_t text_number(struct type_table *table, const char *text) {
  return known_number(table, text) ?: append(table, TEXTS, text, text);
}

static uint64_t layout_number(struct type_table *table, const struct type_layout *layout) {
  if (!layout || known_number(table, layout))
    return known_number(table, layout);
  for (size_t index = 0; index < layout->field_count; index++) {
    const struct layout_field *field = &layout->fields[index];
    const uint64_t name = text_number(table, field->name);
    const struct memprof_field row = {name,
                                      text_number(table, field->type_name),
                                      field->bit_offset,
                                      field->bit_size,
                                      field->alignment,
                                      field->flags};
    g_byte_array_append(table->sections[FIELDS], (const uint8_t *)&row, sizeof row);
  }
  return append(table, LAYOUTS, layout,
                &(struct memprof_layout){text_number(table, layout->name), layout->size,
                                         layout->alignment, layout->flags, layout->field_count});
}

uint64_t type_table_number(struct type_table *table, const struct block_type *type) {
  if (!type || known_number(table, type))
    return known_number(table, type);
  return append(
      table, TYPES, type,
      &(struct memprof_type){type->form, layout_number(table, type->element), type->offset});
}

GByteArray *type_table_encode(const struct type_table *table) {
  GByteArray *contents = g_byte_array_new();
  for (enum section section = 0; section < SECTION_COUNT; section++) {
    const uint64_t size = table->sections[section]->len;
    g_byte_array_append(contents, (const uint8_t *)&size, sizeof size);
    g_byte_array_append(contents, table->sections[section]->data, (guint)size);
    g_byte_array_append(contents, (uint8_t[WORD]){0}, -size % WORD);
  }
  return contents;
}

// Splits a chunk into its sections. The texts count as rows of one byte.
static bool find_sections(struct byte_range chunk, struct raw_table tables[SECTION_COUNT]) {
  const uint8_t *at = chunk.start, *end = at + chunk.size / WORD * WORD;
  for (enum section section = 0; section < SECTION_COUNT; section++) {
    uint64_t size = at < end ? raw_take(&at, WORD) : UINT64_MAX;
    if (size > (size_t)(end - at) || (section != TEXTS && size < WORD))
      return false;
    const uint8_t *next = at + size + -size % WORD;
    const uint64_t words = section == TEXTS ? 0 : raw_take(&at, WORD);
    if (words > UINT16_MAX || words * WORD < row_sizes[section])
      return false;
    size -= words ? WORD : 0;
    tables[section] = (struct raw_table){at, MAX(words * WORD, 1), size / (MAX(words * WORD, 1))};
    at = next;
  }
  return !tables[TEXTS].count || !tables[TEXTS].rows[tables[TEXTS].count - 1];
}

static bool is_alignment(uint64_t value) {
  return value && value < SIZE_LIMIT && !(value & (value - 1));
}

// Returns the layout of a row, whose fields begin at `*next_field`; or NULL if it is corrupt.
static const struct type_layout *decode_layout(struct memprof_layout row, const GPtrArray *texts,
                                               const struct raw_table *table, size_t *next_field) {
  g_autoptr(GArray) fields = g_array_new(FALSE, FALSE, sizeof(struct layout_field));
  if (row.name - 1 >= texts->len || row.size >= SIZE_LIMIT ||
      (row.size && !is_alignment(row.alignment)) || row.field_count > table->count - *next_field)
    return NULL;
  while (fields->len < row.field_count) {
    const struct memprof_field read = RAW_ROW(table, struct memprof_field, (*next_field)++);
    if (read.name - 1 >= texts->len || read.type_name - 1 >= texts->len ||
        read.bit_offset > row.size * 8 || read.bit_size > row.size * 8 - read.bit_offset ||
        !is_alignment(read.alignment))
      return NULL;
    const struct layout_field field = {texts->pdata[read.name - 1],
                                       texts->pdata[read.type_name - 1],
                                       read.bit_offset,
                                       read.bit_size,
                                       read.alignment,
                                       read.flags};
    g_array_append_val(fields, field);
  }
  return layout_intern(&(struct type_layout){texts->pdata[row.name - 1], row.size, row.alignment,
                                             row.flags, fields->len,
                                             (const struct layout_field *)fields->data});
}

// Appends the chunk's types. One of a form that a later version has added is unknown.
static bool decode(struct byte_range chunk, GPtrArray *types) {
  struct raw_table tables[SECTION_COUNT];
  g_autoptr(GPtrArray) texts = g_ptr_array_new(), layouts = g_ptr_array_new();
  if (!find_sections(chunk, tables))
    return false;
  for (size_t at = 0, length; at < tables[TEXTS].count; at += length + 1) {
    g_ptr_array_add(texts, (char *)tables[TEXTS].rows + at);
    if ((length = strlen((const char *)tables[TEXTS].rows + at)) > TEXT_LIMIT)
      return false;
  }
  g_ptr_array_add(layouts, NULL);
  for (size_t index = 0, next_field = 0; index < tables[LAYOUTS].count; index++) {
    const struct type_layout *layout =
        decode_layout(RAW_ROW(&tables[LAYOUTS], struct memprof_layout, index), texts,
                      &tables[FIELDS], &next_field);
    if (!layout)
      return false;
    g_ptr_array_add(layouts, (void *)layout);
  }
  for (size_t index = 0; index < tables[TYPES].count; index++) {
    const struct memprof_type row = RAW_ROW(&tables[TYPES], struct memprof_type, index);
    if (row.element >= layouts->len || row.offset >= SIZE_LIMIT)
      return false;
    g_ptr_array_add(types, (void *)block_type_of(MIN(row.form, MEMPROF_FORM_COUNT),
                                                 layouts->pdata[row.element], row.offset));
  }
  return true;
}

GPtrArray *type_table_decode(struct byte_range chunk, GError **error) {
  g_autoptr(GPtrArray) types = g_ptr_array_new();
  g_ptr_array_add(types, NULL);
  return !chunk.size || decode(chunk, types)
             ? g_steal_pointer(&types)
             : FAILURE_WITH(NULL, error, "corrupt: a table of types is malformed");
}
