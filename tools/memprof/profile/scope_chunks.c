#include "profile/scope_chunks.h"

#include "support/units.h"

enum { WORD = sizeof(uint64_t) };

struct record {
  uint32_t scope;
  uint64_t peak;
};

// NULL for an unknown id.
static struct record *record_of(const struct scope_reading *reading, uint64_t id) {
  const size_t place =
      GPOINTER_TO_SIZE(g_hash_table_lookup(reading->records_by_id, GSIZE_TO_POINTER(id)));
  return place ? &g_array_index(reading->records, struct record, place - 1) : NULL;
}

static bool read_records(struct scope_reading *reading, struct scopes *scopes,
                         struct byte_range bytes, GError **error) {
  while (bytes.size) {
    struct memprof_scope_record row = {0};
    if (bytes.size >= sizeof row)
      memcpy(&row, bytes.start, sizeof row);
    if (!row.name_size || row.name_size > bytes.size - sizeof row ||
        bytes.start[sizeof row + row.name_size - 1])
      return FAILURE(error, "corrupt: the name of scope %u has no end", reading->records->len + 1);
    const struct record record = {scopes_add_name(scopes, (const char *)bytes.start + sizeof row),
                                  0};
    add_to(&scope_at(scopes, record.scope)->count, row.count);
    scope_at(scopes, record.scope)->flags |= row.flags;
    g_array_append_val(reading->records, record);
    g_hash_table_insert(reading->records_by_id, GSIZE_TO_POINTER(row.id),
                        GSIZE_TO_POINTER(reading->records->len));
    bytes.start += sizeof row + row.name_size;
    bytes.size -= sizeof row + row.name_size;
  }
  return true;
}

// Returns the path with one more scope inside it, unless it has that scope already.
static uint32_t extend_path(struct scopes *scopes, uint32_t path, uint32_t scope) {
  FOR_EACH_STEP_OF(step, scopes, path) {
    if (step->scope == scope)
      return path;
  }
  return scopes_add_path(scopes, (struct scope_path){path, scope, false});
}

// Adds up each record's peak, and makes the path of each id. A row of an unknown scope, which only
// a damaged ledger gives, is skipped.
static bool read_shares(struct scope_reading *reading, struct scopes *scopes,
                        const struct raw_table *table, GError **error) {
  bool has_several = false;
  for (uint64_t index = 0, id = 0, depth = 0, path = 0; index < table->count; index++) {
    const struct memprof_scope_share row = RAW_ROW(table, struct memprof_scope_share, index);
    struct record *record = record_of(reading, row.scope_id);
    if (!record)
      continue;
    if (row.id != id)
      id = row.id, depth = path = 0;
    if (++depth > SCOPE_PATH_LIMIT)
      return FAILURE(error, "corrupt: stack id %lu is in more than %d scopes", id,
                     SCOPE_PATH_LIMIT);
    add_to(&record->peak, row.peak_bytes);
    const char *name = scope_at(scopes, record->scope)->name;
    if (depth == 1) {
      has_several |= reading->only_scope && reading->only_scope != name;
      reading->only_scope = name;
    }
    if (reading->paths_by_id) {
      path = extend_path(scopes, (uint32_t)path, record->scope);
      g_hash_table_insert(reading->paths_by_id, GSIZE_TO_POINTER(id), GSIZE_TO_POINTER(path));
    }
  }
  reading->only_scope = has_several ? NULL : reading->only_scope;
  return true;
}

bool scope_reading_begin(struct scope_reading *reading, struct profile *profile,
                         const struct raw_parts *parts, GError **error) {
  if (!parts->scopes.size)
    return true;
  *reading = (struct scope_reading){
      g_array_new(FALSE, FALSE, sizeof(struct record)), g_hash_table_new(NULL, NULL),
      profile->options.keeps_scopes_apart ? g_hash_table_new(NULL, NULL) : NULL, NULL};
  return read_records(reading, &profile->scopes, parts->scopes, error) &&
         read_shares(reading, &profile->scopes, &parts->scope_shares, error);
}

void scope_reading_add_peaks(const struct scope_reading *reading, struct profile *profile,
                             const struct raw_parts *parts, stack_finder *find,
                             const void *context) {
  if (!reading->records)
    return;
  g_autoptr(GHashTable) highest = g_hash_table_new(NULL, NULL); // From a scope to its record.
  FOR_EACH_IN(reading->records, record, record) {
    struct named_scope *scope = scope_at(&profile->scopes, record->scope);
    if (record->peak <= scope->peak)
      continue;
    scope->peak = record->peak;
    g_clear_pointer(&scope->shares, g_array_unref);
    g_hash_table_insert(highest, scope, (void *)record);
  }
  for (size_t index = 0; reading->paths_by_id && index < parts->scope_shares.count; index++) {
    const struct memprof_scope_share row =
        RAW_ROW(&parts->scope_shares, struct memprof_scope_share, index);
    const struct record *record = row.peak_bytes ? record_of(reading, row.scope_id) : NULL;
    struct named_scope *scope = record ? scope_at(&profile->scopes, record->scope) : NULL;
    const uint32_t stack =
        scope && g_hash_table_lookup(highest, scope) == record ? find(context, row.id) : 0;
    if (!stack)
      continue;
    const struct scope_share share = {stack - 1, row.peak_bytes, row.peak_blocks};
    scope->shares = scope->shares ?: g_array_new(FALSE, FALSE, sizeof share);
    g_array_append_val(scope->shares, share);
  }
}

void scope_reading_clear(struct scope_reading *reading) {
  g_clear_pointer(&reading->records, g_array_unref);
  g_clear_pointer(&reading->records_by_id, g_hash_table_unref);
  g_clear_pointer(&reading->paths_by_id, g_hash_table_unref);
}

static void append_word(GString *chunks, uint64_t word) {
  g_string_append_len(chunks, (const char *)&word, WORD);
}

static void append_records(GString *chunks, const struct scopes *scopes) {
  g_autoptr(GString) records = g_string_new(NULL);
  for (size_t number = 0; number < scopes->list->len; number++) {
    const struct named_scope *scope = scope_at(scopes, number);
    const struct memprof_scope_record row = {number + 1, scope->count, scope->flags,
                                             strlen(scope->name) / WORD * WORD + WORD};
    g_string_append(g_string_append_len(records, (const char *)&row, sizeof row), scope->name);
    do
      g_string_append_c(records, '\0');
    while (records->len % WORD);
  }
  append_word(chunks, MEMPROF_CHUNK_SCOPES);
  append_word(chunks, records->len);
  g_string_append_len(chunks, records->str, (gssize)records->len);
}

// Returns a row with no figures for each scope of each stack. Sets where each stack's rows begin.
static GArray *empty_shares(const struct profile *profile, size_t *starts) {
  GArray *rows = g_array_new(FALSE, FALSE, sizeof(struct memprof_scope_share));
  for (size_t stack = 0; stack < profile->stacks->len; stack++) {
    starts[stack] = rows->len;
    FOR_EACH_STEP_OF(step, &profile->scopes, profile_stack(profile, stack)->scope_path) {
      const struct memprof_scope_share row = {stack + 1, step->scope + 1, 0, 0};
      g_array_insert_val(rows, (guint)starts[stack], row);
    }
  }
  starts[profile->stacks->len] = rows->len;
  return rows;
}

void append_scope_chunks(GString *chunks, const struct profile *profile) {
  const struct scopes *scopes = &profile->scopes;
  if (!scopes->list->len)
    return;
  g_autofree size_t *starts = g_new(size_t, profile->stacks->len + 1);
  g_autoptr(GArray) rows = empty_shares(profile, starts);
  for (size_t number = 0; number < scopes->list->len; number++) {
    if (!scope_at(scopes, number)->shares)
      continue;
    FOR_EACH_IN(scope_at(scopes, number)->shares, scope_share, share) {
      for (size_t index = starts[share->stack]; index < starts[share->stack + 1]; index++) {
        struct memprof_scope_share *row = &g_array_index(rows, struct memprof_scope_share, index);
        add_to(&row->peak_bytes, row->scope_id == number + 1 ? share->bytes : 0);
        add_to(&row->peak_blocks, row->scope_id == number + 1 ? share->blocks : 0);
      }
    }
  }
  const size_t size = rows->len * sizeof(struct memprof_scope_share);
  append_records(chunks, scopes);
  append_word(chunks, MEMPROF_CHUNK_SCOPE_SHARES);
  append_word(chunks, WORD + size);
  append_word(chunks, sizeof(struct memprof_scope_share) / WORD);
  g_string_append_len(chunks, rows->data, (gssize)size);
}
