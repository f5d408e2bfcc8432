#include "profile/measures.h"

#include "support/units.h"

enum {
  WORD = sizeof(uint64_t),
  MIB_COLUMNS = sizeof(struct mp_mib) / WORD,
  COLUMNS = sizeof(struct measures) / WORD,
};

void measure_table_reserve(struct measure_table *table, size_t capacity) {
  if (capacity <= table->capacity)
    return;
  table->capacity = capacity;
  for (size_t column = 0; column < COLUMNS; column++)
    packed_array_reshape(&table->columns[column], 0, table->count, capacity);
}

void measure_table_add_row(struct measure_table *table) {
  if (table->count == table->capacity)
    measure_table_reserve(table, 2 * table->count + 64);
  table->count++;
}

void measure_table_clear(struct measure_table *table) {
  for (size_t column = 0; column < COLUMNS; column++)
    g_free(table->columns[column].bytes);
  *table = (struct measure_table){.count = 0};
}

static inline void gather(const struct measure_table *table, size_t row, size_t columns,
                          void *result) {
#pragma GCC unroll 64
  for (size_t column = 0; column < columns; column++)
    memcpy((char *)result + column * WORD,
           &(uint64_t){packed_array_get(&table->columns[column], row)}, WORD);
  if (!MEASURE_TABLE_CELL(table, row, mib.alloc_count))
    mp_mib_clear(result);
}

struct mp_mib measure_table_mib(const struct measure_table *table, size_t row) {
  struct mp_mib mib;
  gather(table, row, MIB_COLUMNS, &mib);
  return mib;
}

struct measures measure_table_get(const struct measure_table *table, size_t row) {
  struct measures measures;
  gather(table, row, COLUMNS, &measures);
  return measures;
}

void measure_table_set(struct measure_table *table, size_t row, const struct measures *measures) {
  const uint64_t of_mib = measures->mib.alloc_count ? UINT64_MAX : 0;
#pragma GCC unroll 64
  for (size_t column = 0; column < COLUMNS; column++) {
    uint64_t value;
    memcpy(&value, (const char *)measures + column * WORD, WORD);
    packed_array_set(&table->columns[column], row, column < MIB_COLUMNS ? value & of_mib : value,
                     table->count, table->capacity);
  }
}

// The two peaks may or may not have been simultaneous, so only bounds are known for the sum.
static void add_own_peak(struct memprof_context *sum, const struct memprof_context *added) {
#define COPY(name, rule) sum->name = added->name;
  if (!sum->own_peak_upper) {
    MEMPROF_OWN_PEAK_FIGURES(COPY)
  } else if (added->own_peak_upper) {
    const struct memprof_context both = {
        .own_peak_upper = saturating_add(sum->own_peak_upper, added->own_peak_upper),
        .own_peak_lower = MAX(sum->own_peak_lower, added->own_peak_lower)};
    added = &both;
    MEMPROF_OWN_PEAK_FIGURES(COPY)
  }
}

void measures_add(struct measures *sum, const struct mp_mib *mib,
                  const struct memprof_context *figures) {
  if (!sum->mib.alloc_count)
    mp_mib_clear(&sum->mib);
  mp_mib_merge(&sum->mib, mib);
#define SUM saturating_add
#define OWN_PEAK(so_far, added) so_far
#define ADD(name, rule) sum->figures.name = rule(sum->figures.name, figures->name);
  MEMPROF_CONTEXT_FIGURES(ADD)
  add_own_peak(&sum->figures, figures);
}
