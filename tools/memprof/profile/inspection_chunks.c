#include "profile/inspection_chunks.h"

#include "profile/labels.h"
#include "profile/retainer_fields.h"
#include "profile/retainers.h"
#include "profile/type_table.h"
#include "profile/waste.h"

void add_chunk(GString *chunks, uint64_t tag, size_t row_size, const void *contents, size_t size) {
  const uint64_t words = row_size / sizeof words,
                 head[] = {tag, size + (words ? sizeof words : 0), words};
  g_string_append_len(chunks, (const char *)head, (gssize)((words ? 3 : 2) * sizeof words));
  g_string_append_len(chunks, contents, (gssize)size);
  while (chunks->len % MEMPROF_RAW_ALIGNMENT)
    g_string_append_c(chunks, '\0');
}

// Appends the labels, the types of recorded stacks, and the type table that both use.
static void append_labels(GString *chunks, const struct profile *profile) {
  g_autoptr(type_table) table = type_table_new();
  g_autoptr(GString) rows = g_string_new(NULL);
  for (uint32_t stack = 0; profile->inspection.labels && stack < profile->stacks->len; stack++) {
    const struct label *label = label_of_stack(profile, stack);
    if (!label)
      continue;
    const struct memprof_label row = {stack + 1,
                                      type_table_number(table, label->type),
                                      label->min_size,
                                      label->max_size,
                                      MEASURE(profile, stack, figures.live_bytes),
                                      MEASURE(profile, stack, figures.live_blocks)};
    g_string_append_len(rows, (const char *)&row, sizeof row);
  }
  const GArray *types = profile->inspection.stack_types;
  for (size_t index = 0; types && index < types->len; index++) {
    const struct stack_type *seen = &g_array_index(types, struct stack_type, index);
    const struct memprof_label row = {seen->stack + 1, type_table_number(table, seen->type),
                                      .blocks = seen->blocks};
    g_string_append_len(rows, (const char *)&row, sizeof row);
  }
  if (!rows->len)
    return;
  g_autoptr(GByteArray) encoded = type_table_encode(table);
  add_chunk(chunks, MEMPROF_CHUNK_TYPE_TABLE, 0, encoded->data, encoded->len);
  add_chunk(chunks, MEMPROF_CHUNK_LABELS, sizeof(struct memprof_label), rows->str, rows->len);
}

static void append_fields(GString *chunks, const struct profile *profile) {
  g_autofree const char **fields = g_new(const char *, profile->retainers->len + 1);
  size_t count = 0;
  FOR_EACH_IN(profile->retainers, retainer, retainer) {
    if (!is_lost(retainer))
      fields[count++] = retainer->field;
  }
  retainer_fields_write(chunks, fields, count);
}

GString *inspection_chunks(const struct profile *profile) {
  const struct inspection *inspection = &profile->inspection;
  GString *chunks = g_string_new(NULL);
  if (is_inspected(profile))
    add_chunk(chunks, MEMPROF_CHUNK_INSPECTION, sizeof inspection->facts, &inspection->facts,
              sizeof inspection->facts);
  if (inspection->kept.outcome)
    add_chunk(chunks, MEMPROF_CHUNK_KEPT_INSPECTION, sizeof inspection->kept, &inspection->kept,
              sizeof inspection->kept);
  if (inspection->bins)
    add_chunk(chunks, MEMPROF_CHUNK_BINS, sizeof(struct memprof_bin), inspection->bins->data,
              inspection->bins->len * sizeof(struct memprof_bin));
  append_labels(chunks, profile);
  append_fields(chunks, profile);
  waste_write(chunks, inspection->waste);
  return chunks;
}
