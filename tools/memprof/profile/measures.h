// All that is measured of a stack, and the table that keeps it for every stack of a profile.
//
// Most figures are small or zero, so the table has a column for each, and takes a tenth of the
// room. Invariant: the MemInfoBlock of a stack without allocations is stored as zeros.
#pragma once

#include "format/mem_info_block.h"
#include "support/packed_array.h"

#include <memprof/extension_format.h>

struct measures {
  struct mp_mib mib;
  struct memprof_context figures; // The fields that `mib` also has are not kept up.
  struct memprof_resident_figures resident;
  const char *mapping_name; // Interned, or NULL.
};

// All zeros is empty.
struct measure_table {
  struct packed_array columns[sizeof(struct measures) / sizeof(uint64_t)];
  size_t count, capacity;
};

void measure_table_reserve(struct measure_table *table, size_t capacity);
void measure_table_add_row(struct measure_table *table);
void measure_table_clear(struct measure_table *table);

struct mp_mib measure_table_mib(const struct measure_table *table, size_t row);
struct measures measure_table_get(const struct measure_table *table, size_t row);
void measure_table_set(struct measure_table *table, size_t row, const struct measures *measures);

#define MEASURE_TABLE_CELL(table, row, field)                                                      \
  packed_array_get(&(table)->columns[offsetof(struct measures, field) / sizeof(uint64_t)], row)

// Adds those of more blocks. `sum` may be all zeros.
void measures_add(struct measures *sum, const struct mp_mib *mib,
                  const struct memprof_context *figures);
