// The figures that a profile records for one stack, and the table that stores them for all stacks.
//
// Most figures are small or zero, so the table stores each as a column of packed integers, in a
// tenth of the memory that an array of structs would take.
//
// Invariant: for a stack without allocations, `mib` (LLVM's MemInfoBlock) is stored as zeros.
#pragma once

#include "format/mem_info_block.h"
#include "support/packed_array.h"

#include <memprof/extension_format.h>

struct measures {
  struct mp_mib mib;
  struct memprof_context figures; // Where `mib` has the same field, only that one is valid.
  struct memprof_resident_figures resident;
  const char *mapping_name; // Interned, or NULL.
};

// A table that is all zeros is valid and empty.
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

// Adds the figures of more blocks to `sum`, which may be all zeros.
void measures_add(struct measures *sum, const struct mp_mib *mib,
                  const struct memprof_context *figures);
