#include "profile/retainer_fields.h"

#include "profile/inspection_chunks.h"
#include "support/text.h"

#include <string.h>

void retainer_fields_write(GString *chunks, const char *const *fields, size_t count) {
  g_autoptr(GHashTable) numbers = g_hash_table_new(NULL, NULL);
  g_autoptr(GString) texts = g_string_new(NULL);
  g_autofree uint64_t *rows = g_new(uint64_t, count + 1);
  for (size_t index = 0; index < count; index++) {
    const char *field = fields[index];
    if (field && !g_hash_table_contains(numbers, field)) {
      g_hash_table_insert(numbers, (char *)field, GSIZE_TO_POINTER(g_hash_table_size(numbers) + 1));
      g_string_append_c(g_string_append(texts, field), '\0');
    }
    rows[index] = GPOINTER_TO_SIZE(g_hash_table_lookup(numbers, field));
  }
  if (!texts->len)
    return;
  add_chunk(chunks, MEMPROF_CHUNK_FIELD_NAMES, 0, texts->str, texts->len);
  add_chunk(chunks, MEMPROF_CHUNK_HOLDER_FIELDS, sizeof *rows, rows, count * sizeof *rows);
}

GPtrArray *retainer_fields_read(const struct raw_parts *parts, GError **error) {
  g_autoptr(GPtrArray) names = g_ptr_array_new(), fields = g_ptr_array_new();
  g_ptr_array_add(names, NULL);
  const char *const texts = (const char *)parts->field_names.start;
  for (size_t at = 0; at < parts->field_names.size; at += strlen(texts + at) + 1)
    g_ptr_array_add(names, (char *)printable_interned(texts + at));
  for (size_t index = 0; index < parts->retainer_fields.count; index++) {
    const uint64_t number = RAW_ROW(&parts->retainer_fields, uint64_t, index);
    if (number >= names->len) {
      (void)FAILURE(error, "corrupt: a retainer has field %lu, which is not listed", number);
      return NULL;
    }
    g_ptr_array_add(fields, names->pdata[number]);
  }
  return g_steal_pointer(&fields);
}
