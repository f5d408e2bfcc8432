#include "profile/waste.h"

#include "profile/inspection_chunks.h"
#include "support/text.h"
#include "support/units.h"

void waste_add(struct waste *sum, const struct waste *added) {
  add_to(&sum->bytes, added->bytes);
  add_to(&sum->overlap, MIN(added->overlap, added->bytes));
  add_to(&sum->count, added->count);
  add_to(&sum->total, MAX(added->total, added->count));
}

void profile_add_waste(struct profile *profile, struct waste row) {
  struct inspection *inspection = &profile->inspection;
  if (!row.id)
    return;
  inspection->waste = inspection->waste ?: g_array_new(FALSE, FALSE, sizeof row);
  const struct waste key = {row.type, row.owner, row.detail, row.id, row.kind, .flags = row.flags};
  const uint32_t number = index_intern(&inspection->waste_index, inspection->waste, &key,
                                       offsetof(struct waste, bytes));
  waste_add(&g_array_index(inspection->waste, struct waste, number), &row);
}

static const char *text_at(const GPtrArray *texts, uint64_t number) {
  return number - 1 < texts->len ? texts->pdata[number - 1] : NULL;
}

// A row of a kind that a later version has added is skipped.
void waste_read(struct profile *profile, const struct raw_parts *parts,
                uint32_t (*number_of)(const void *context, uint64_t id), const void *context) {
  g_autoptr(GPtrArray) texts = g_ptr_array_new();
  const char *all = (const char *)parts->waste_texts.start;
  for (size_t at = 0; at < parts->waste_texts.size; at += strlen(all + at) + 1)
    g_ptr_array_add(texts, (char *)printable_interned(all + at));
  for (size_t index = 0; index < parts->waste.count; index++) {
    const struct memprof_waste row = RAW_ROW(&parts->waste, struct memprof_waste, index);
    if (row.kind <= MEMPROF_WASTE_SMALL_BLOCKS)
      profile_add_waste(profile,
                        (struct waste){text_at(texts, row.type), text_at(texts, row.owner),
                                       text_at(texts, row.detail), number_of(context, row.id),
                                       (uint16_t)row.kind, (uint16_t)row.flags, row.bytes,
                                       row.overlap, row.count, row.total});
  }
}

// The number of an interned text, which is appended to `texts` if it is new. 0 for NULL.
static uint64_t text_number(GHashTable *numbers, GString *texts, const char *text) {
  if (text && !g_hash_table_contains(numbers, text)) {
    g_hash_table_insert(numbers, (char *)text, GSIZE_TO_POINTER(g_hash_table_size(numbers) + 1));
    g_string_append_c(g_string_append(texts, text), '\0');
  }
  return GPOINTER_TO_SIZE(g_hash_table_lookup(numbers, text));
}

void waste_write(GString *chunks, const GArray *rows) {
  if (!rows || !rows->len)
    return;
  g_autoptr(GHashTable) numbers = g_hash_table_new(NULL, NULL);
  g_autoptr(GString) texts = g_string_new(NULL), table = g_string_new(NULL);
  FOR_EACH_IN(rows, waste, row) {
    struct memprof_waste stored = {row->kind,    row->id,    .flags = row->flags, row->bytes,
                                   row->overlap, row->count, row->total};
    stored.type = text_number(numbers, texts, row->type);
    stored.owner = text_number(numbers, texts, row->owner);
    stored.detail = text_number(numbers, texts, row->detail);
    g_string_append_len(table, (const char *)&stored, sizeof stored);
  }
  add_chunk(chunks, MEMPROF_CHUNK_WASTE_TEXTS, 0, texts->str, texts->len);
  add_chunk(chunks, MEMPROF_CHUNK_WASTE, sizeof(struct memprof_waste), table->str, table->len);
}
