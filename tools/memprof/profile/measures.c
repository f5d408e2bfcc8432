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

void measures_add(struct measures *sum, const struct mp_mib *mib,
                  const struct memprof_context *figures) {
  if (!sum->mib.alloc_count)
    mp_mib_clear(&sum->mib);
  mp_mib_merge(&sum->mib, mib);
#define SUM saturating_add
#define ADD(name, rule) sum->figures.name = rule(sum->figures.name, figures->name);
  MEMPROF_CONTEXT_FIGURES(ADD)
}
