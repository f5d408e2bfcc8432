#include "recorder/serial_table.h"

#include "os/mapping.h"

// A table is rebuilt when it is 3/4 full, and is then at most half full. It starts large enough to
// make the system calls of a rebuild rare.
enum { LEAST_CAPACITY = 1024 };
// A table of 1 MiB or more shrinks when it is this empty. The new one is so much smaller that both
// fit in the margin under a memory limit.
enum { SHRINKING_CAPACITY = 1 << 16, SHRINKING_DIVISOR = 32 };

static uint64_t total_size; // Relaxed.

uint64_t mp_serial_tables_size(void) { return MP_LOAD(total_size); }

void mp_serial_table_clear(struct mp_serial_table *table) {
  const struct mp_serial_table old = *table;
  if (!old.rows)
    return;
  *table = (struct mp_serial_table){NULL, 0, 0};
  MP_FETCH_ADD(total_size, -(old.capacity * sizeof *old.rows));
  mp_unmap(old.rows, old.capacity * sizeof *old.rows);
}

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

// Moves the rows that are still needed to a new table of a fitting size. The other tables count
// against `room` too, since each may be about to double.
MP_COLD static bool rebuild(struct mp_serial_table *table, uint64_t oldest_needed, uint64_t room) {
  struct mp_serial_table old = *table;
  struct mp_serial_table made = {NULL, LEAST_CAPACITY, 0};
  size_t kept = 0;
  for (size_t place = 0; place < old.capacity; place++)
    kept += old.rows[place].serial && old.rows[place].serial >= oldest_needed;
  while (made.capacity < 2 * kept)
    made.capacity *= 2;
  const size_t size = made.capacity * sizeof *made.rows;
  if (MP_LOAD(total_size) + size > room || !(made.rows = mp_map(size, "memprof scopes", 0)))
    return false;
  MP_FETCH_ADD(total_size, size);
  for (size_t place = 0; place < old.capacity; place++)
    if (old.rows[place].serial && old.rows[place].serial >= oldest_needed)
      put(&made, old.rows[place]);
  *table = made;
  mp_serial_table_clear(&old);
  return true;
}

bool mp_serial_table_add(struct mp_serial_table *table, struct mp_serial_row row,
                         uint64_t oldest_needed, uint64_t room) {
  if (table->count >= table->capacity / 4 * 3 && !rebuild(table, oldest_needed, room))
    return false;
  put(table, row);
  return true;
}

// The place of the mark's row, or else of a free one. The table must have rows.
static size_t place_of(const struct mp_serial_table *table, uint64_t mark) {
  size_t place = home_of(table, mark);
  while (table->rows[place].serial && table->rows[place].mark != mark)
    place = after(table, place);
  return place;
}

uint64_t mp_serial_table_find(const struct mp_serial_table *table, uint64_t mark) {
  return table->count ? table->rows[place_of(table, mark)].serial : 0;
}

// Closes the gap by backward-shift deletion, which needs no tombstones.
uint64_t mp_serial_table_take(struct mp_serial_table *table, uint64_t mark) {
  if (!table->count)
    return 0;
  struct mp_serial_row *rows = table->rows;
  const size_t mask = table->capacity - 1;
  size_t gap = place_of(table, mark);
  const uint64_t serial = rows[gap].serial;
  if (!serial)
    return 0;
  for (size_t place = after(table, gap); rows[place].serial; place = after(table, place))
    if (((place - home_of(table, rows[place].mark)) & mask) >= ((place - gap) & mask)) {
      rows[gap] = rows[place];
      gap = place;
    }
  rows[gap].serial = 0;
  if (--table->count == table->capacity / SHRINKING_DIVISOR &&
      table->capacity >= SHRINKING_CAPACITY)
    rebuild(table, 0, UINT64_MAX);
  return serial;
}
