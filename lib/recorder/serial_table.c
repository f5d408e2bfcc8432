#include "recorder/serial_table.h"

#include "os/mapping.h"

// A table is rebuilt when it is 3/4 full, and is then at most half full. It starts large enough to
// make the system calls of a rebuild rare.
enum { LEAST_CAPACITY = 1024 };

static size_t home_of(const struct mp_serial_table *table, uint64_t mark) {
  return (size_t)(mp_hash_word(0, mark) * MP_HASH_MULTIPLIER >> 24) & (table->capacity - 1);
}

static size_t after(const struct mp_serial_table *table, size_t place) {
  return (place + 1) & (table->capacity - 1);
}

// The table must have a free row.
static void put(struct mp_serial_table *table, struct mp_serial_row row) {
  size_t place = home_of(table, row.mark);
  while (table->rows[place].serial)
    place = after(table, place);
  table->rows[place] = row;
  table->count++;
}

// Moves the rows that are still needed to a new table of a fitting size.
MP_COLD static bool rebuild(struct mp_serial_table *table, uint64_t oldest_needed) {
  const struct mp_serial_table old = *table;
  struct mp_serial_table made = {NULL, LEAST_CAPACITY, 0};
  size_t kept = 0;
  for (size_t place = 0; place < old.capacity; place++)
    kept += old.rows[place].serial && old.rows[place].serial >= oldest_needed;
  while (made.capacity < 2 * kept)
    made.capacity *= 2;
  if (!(made.rows = mp_map(made.capacity * sizeof *made.rows, "memprof scopes", 0)))
    return false;
  for (size_t place = 0; place < old.capacity; place++)
    if (old.rows[place].serial && old.rows[place].serial >= oldest_needed)
      put(&made, old.rows[place]);
  *table = made;
  if (old.rows)
    mp_unmap(old.rows, old.capacity * sizeof *old.rows);
  return true;
}

bool mp_serial_table_add(struct mp_serial_table *table, struct mp_serial_row row,
                         uint64_t oldest_needed) {
  if (table->count >= table->capacity / 4 * 3 && !rebuild(table, oldest_needed))
    return false;
  put(table, row);
  return true;
}

// Closes the gap by backward-shift deletion, which needs no tombstones.
uint64_t mp_serial_table_take(struct mp_serial_table *table, uint64_t mark) {
  if (!table->count)
    return 0;
  struct mp_serial_row *rows = table->rows;
  const size_t mask = table->capacity - 1;
  size_t gap = home_of(table, mark);
  while (rows[gap].serial && rows[gap].mark != mark)
    gap = after(table, gap);
  const uint64_t serial = rows[gap].serial;
  if (!serial)
    return 0;
  for (size_t place = after(table, gap); rows[place].serial; place = after(table, place))
    if (((place - home_of(table, rows[place].mark)) & mask) >= ((place - gap) & mask)) {
      rows[gap] = rows[place];
      gap = place;
    }
  rows[gap].serial = 0;
  table->count--;
  return serial;
}
