#include "recorder/site.h"

#include "common/bytes.h"
#include "common/mapping.h"

struct mp_site mp_unrecorded_site;

static size_t table_size(const struct mp_site_table *table) {
  return (table->mask + 1) * sizeof *table->entries;
}

void mp_site_table_clear(struct mp_site_table *table) {
  if (table->entries != table->first_entries)
    mp_unmap(table->entries, table_size(table));
  mp_fill(table, 0, sizeof *table);
}

#define FOR_EACH_PROBE(entry, table, key)                                                          \
  for (size_t index = (key) >> 32; ((entry) = &(table)->entries[index & (table)->mask])->site;     \
       index++)

struct mp_site *mp_site_of_trace(const struct mp_site_table *table, const struct mp_trace *trace) {
  const struct mp_site_entry *entry;
  if (table->entries)
    FOR_EACH_PROBE(entry, table, trace->hash) {
      if (entry->hash != trace->hash)
        continue;
      for (size_t offset = 0; offset < sizeof *entry->site; offset += MP_CACHE_LINE)
        __builtin_prefetch((const char *)entry->site + offset, 1);
      if (mp_stack_matches(entry->stack, trace))
        return entry->site;
    }
  return NULL;
}

struct mp_site *mp_site_of_stack(const struct mp_site_table *table, const struct mp_stack *stack) {
  const struct mp_site_entry *entry;
  if (table->entries)
    FOR_EACH_PROBE(entry, table, stack->hash) {
      if (entry->stack == stack)
        return entry->site;
    }
  return NULL;
}

static void insert(struct mp_site_table *table, struct mp_site_entry added) {
  struct mp_site_entry *entry;
  FOR_EACH_PROBE(entry, table, added.hash){} *entry = added;
}

static bool make_room(struct mp_site_table *table) {
  if (!table->entries) {
    table->entries = table->first_entries;
    table->mask = MP_FIRST_SITE_ENTRIES - 1;
  }
  if (2 * table->count <= table->mask)
    return true;
  struct mp_site_entry *old = table->entries;
  size_t old_size = table_size(table), size = 2 * old_size;
  struct mp_site_entry *grown = mp_map(size, "memprof sites", MP_MAP_DENSE);
  if (!grown)
    return false;
  table->entries = grown;
  table->mask = size / sizeof *grown - 1;
  for (size_t index = 0; index < old_size / sizeof *old; index++)
    if (old[index].site)
      insert(table, old[index]);
  if (old != table->first_entries)
    mp_unmap(old, old_size);
  return true;
}

struct mp_site *mp_site_create(struct mp_site_table *table, struct mp_arena *arena,
                               struct mp_stack *stack, uint64_t owner) {
  struct mp_site *site =
      make_room(table) ? mp_arena_take(arena, sizeof *site, _Alignof(struct mp_site)) : NULL;
  if (!site)
    return NULL;
  site->owner = owner;
  site->stack = stack;
  mp_mib_clear(&site->freed);
  insert(table, (struct mp_site_entry){stack->hash, stack, site});
  table->count++;
  site->next = MP_LOAD(stack->sites);
  while (!MP_COMPARE_EXCHANGE(stack->sites, site->next, site)) {
  }
  return site;
}

bool mp_histogram_add(struct mp_histogram **place, struct mp_arena *arena,
                      const struct mp_live_block *block) {
  size_t size = mp_min((block->size - 1) / MEMPROF_BUCKET_BYTES + 1, MP_BUCKET_LIMIT);
  struct mp_histogram *histogram = *place;
  if (!histogram || size > histogram->capacity) {
    // A dump may be reading the old one, so it stays. Doubling bounds that waste.
    const struct mp_histogram *old = histogram;
    size_t capacity = mp_max(size, old ? 2 * old->capacity : 0);
    histogram = mp_arena_take(arena, sizeof *histogram + capacity * sizeof *histogram->counts,
                              _Alignof(struct mp_histogram));
    if (!histogram)
      return false;
    if (old)
      mp_move(histogram, old, sizeof *old + old->size * sizeof *old->counts);
    histogram->capacity = capacity;
    MP_RELEASE(*place, histogram);
  }
  for (size_t bucket = 0; bucket < size; bucket++)
    if (block->buckets[bucket])
      histogram->counts[bucket] += block->buckets[bucket];
  MP_STORE(histogram->size, mp_max(histogram->size, size));
  return true;
}
