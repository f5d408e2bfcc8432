// Remembers which use of a scope allocated a block, where the block's stack entry cannot tell; see
// scope_blocks.h. It is a hash table with linear probing.
//
// Invariant: a mark may occur twice, since realloc records its free after another thread may have
//            got the address. A zero-initialised table is empty.
// Threads:   for use by one thread at a time.
#pragma once

#include "base/compiler.h"

struct mp_serial_table {
  struct mp_serial_row {
    uint64_t mark;   // From mp_block_mark().
    uint64_t serial; // 0 in a free row.
  } *rows;
  size_t capacity, count;
};

// Adds a row. To make room, it may drop the rows whose serial is below `oldest_needed`. Returns
// false when out of memory, or if growing might not fit in the `room` under a memory limit.
bool mp_serial_table_add(struct mp_serial_table *table, struct mp_serial_row row,
                         uint64_t oldest_needed, uint64_t room);

// Drops all rows, and returns their memory to the kernel.
void mp_serial_table_clear(struct mp_serial_table *table);

// The bytes of all tables together. Any thread may call it.
uint64_t mp_serial_tables_size(void);

// Returns the serial of the mark's row, or 0 if it has none.
uint64_t mp_serial_table_find(const struct mp_serial_table *table, uint64_t mark);

// Removes the mark's row and returns its serial, or returns 0 if it has none.
uint64_t mp_serial_table_take(struct mp_serial_table *table, uint64_t mark);
