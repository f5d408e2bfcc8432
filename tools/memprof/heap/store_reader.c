#include "heap/store_reader.h"

#include "base/bytes.h"
#include "base/heapsort.h"
#include "blocks/address_table.h"
#include "blocks/size_classes.h"
#include "blocks/spans.h"

enum {
  WORD = sizeof(uintptr_t),
  CHUNK_RECORDS = 1 << MP_RECORD_CHUNK_BITS,
  CHUNK_COUNT = 1 << (MP_RECORD_NUMBER_BITS - MP_RECORD_CHUNK_BITS),
  BRANCH_COUNT = 1 << (MP_ADDRESS_BITS - MP_BRANCH_BITS),
  BRANCH_LEAVES = 1 << (MP_BRANCH_BITS - MP_LEAF_BITS),
  GROUP_CELLS = MP_LARGE_CELL_SIZE / MP_CELL_SIZE,
  PIECE_CELLS = 8192, // A leaf is read in pieces, so that its unused pages cost nothing.
  PIECE_PARTS = PIECE_CELLS * MP_CELL_SIZE >> MP_PART_BITS,
  SPAN_BATCH = 128,
  SLAB_RECORDS = MP_UNIT_SIZE >> MP_SMALLEST_STEP_BITS, // The most that a slab has.
};

// A chunk's part of the copied records.
struct chunk {
  uint32_t first, count;
};

struct wide_block {
  uintptr_t address;
  struct mp_live_block block;
};

// The slots for some cells of a leaf. The usual slots come after the minor ones of each place.
struct piece {
  uint32_t slots[MP_PLACES][PIECE_CELLS];
  uint64_t large[PIECE_CELLS / GROUP_CELLS];
};

struct reading {
  struct heap_memory *memory;
  mp_placed_visitor *visit;
  void *context;
  struct spill_array chunks, records, wide, buffer;
  uintptr_t branch, branch_start; // The current branch, and the first address that it covers.
  bool is_damaged, skips_inherited;
};

typedef void pointer_visitor(struct reading *reading, uintptr_t pointer, size_t index);

// Visits the non-zero words of a sparse table.
static void for_each_pointer(struct reading *reading, struct mp_range table,
                             pointer_visitor *visit) {
  uintptr_t words[MP_SMALLEST_PAGE_SIZE / WORD];
  for (struct mp_range rest = table, used; (used = memory_take_used(reading->memory, &rest)).size;)
    for (size_t done = 0; done < used.size && !reading->is_damaged; done += sizeof words) {
      const size_t size = mp_min(used.size - done, sizeof words);
      reading->is_damaged |= !memory_read(reading->memory, used.start + done, words, size);
      for (size_t index = 0; index < size / WORD && !reading->is_damaged; index++)
        if (words[index])
          visit(reading, words[index], (used.start + done - table.start) / WORD + index);
    }
}

// Copies the used beginning of a chunk of records. Blocks refer to their records in any order, so
// reading them one by one would take a system call for each.
static void copy_chunk(struct reading *reading, uintptr_t chunk, size_t number) {
  const size_t size = CHUNK_RECORDS * sizeof(struct mp_record), first = reading->records.count;
  struct mp_record *room = spill_add(&reading->records, CHUNK_RECORDS, sizeof *room);
  if (!room)
    return;
  const size_t count =
      memory_copy_used(reading->memory, (struct mp_range){chunk, size}, room) / sizeof *room;
  reading->records.count = first + count;
  if (number < reading->chunks.count ||
      spill_add(&reading->chunks, number + 1 - reading->chunks.count, sizeof(struct chunk)))
    ((struct chunk *)reading->chunks.items)[number] =
        (struct chunk){(uint32_t)first, (uint32_t)count};
}

// Copies the live records of the wide table, and sorts them. A cycle ends at the limit on reads.
static void copy_wide_records(struct reading *reading, uintptr_t newest) {
  struct mp_wide_record record;
  for (uintptr_t at = memory_word(reading->memory, newest);
       at && !(reading->is_damaged |= !memory_read(reading->memory, at, &record, sizeof record));
       at = (uintptr_t)record.older)
    if (record.block.key)
      SPILL_APPEND(&reading->wide, struct wide_block, record.node.address, record.block);
  if (!reading->is_damaged)
    mp_sort_by_address(reading->wide.items, reading->wide.count, sizeof(struct wide_block));
}

// A binary search. Returns false if the wide table has no block at `address`.
static bool find_wide(const struct reading *reading, uintptr_t address,
                      struct mp_live_block *block) {
  const struct wide_block *wide = reading->wide.items;
  for (size_t count = reading->wide.count, half; count > 1; count -= half) {
    half = count / 2;
    wide += wide[half].address <= address ? half : 0;
  }
  if (!wide || wide->address != address)
    return false;
  *block = wide->block;
  return true;
}

// Returns false unless the record with this number is in use.
MP_INLINE bool find_record(const struct reading *reading, uint32_t number,
                           struct mp_live_block *block) {
  if (number / CHUNK_RECORDS >= reading->chunks.count)
    return false;
  const struct chunk chunk = ((const struct chunk *)reading->chunks.items)[number / CHUNK_RECORDS];
  if (number % CHUNK_RECORDS >= chunk.count ||
      !mp_record_read((const struct mp_record *)reading->records.items + chunk.first +
                          number % CHUNK_RECORDS,
                      block))
    return false;
  block->time %= MP_ONE_USER >> MP_CPU_BITS;
  return true;
}

// Visits the block of a filled slot.
MP_INLINE void visit_slot(struct reading *reading, uintptr_t address, uint32_t slot) {
  const uint32_t number = slot >> MP_SLOT_NUMBER_SHIFT;
  struct mp_live_block block;
  if (number == MP_NUMBER_FOR_WIDE ? !find_wide(reading, address, &block)
                                   : !find_record(reading, number, &block))
    return;
  block.cpu |= slot & MP_SLOT_LEAK_IGNORED ? MP_LEAK_IGNORED : 0;
  reading->visit(reading->context, address, &block);
}

// Visits a piece's blocks, and clears it. `kinds` has a bit for each row of slots that was read. A
// large block is always the last to start in its cell.
static void visit_piece(struct reading *reading, struct piece *piece, uintptr_t start,
                        unsigned kinds) {
  for (size_t group = 0; group < MP_COUNT(piece->large); group++) {
    for (size_t cell = group * GROUP_CELLS; kinds && cell < (group + 1) * GROUP_CELLS; cell++)
      for (unsigned rest = kinds; rest; rest &= rest - 1) {
        uint32_t *place = &piece->slots[__builtin_ctz(rest)][cell];
        const uint32_t slot = *place;
        if (!slot)
          continue;
        *place = 0;
        visit_slot(reading,
                   start + cell * MP_CELL_SIZE + (size_t)(slot % MP_PLACES) * MP_PLACE_SIZE, slot);
      }
    const uint64_t large = piece->large[group];
    piece->large[group] = 0;
    if (large)
      visit_slot(reading, start + group * MP_LARGE_CELL_SIZE + (large >> 32) - 1, (uint32_t)large);
  }
}

// Visits a leaf, if word number `index` of the current branch is the pointer to its main part.
static void visit_leaf(struct reading *reading, uintptr_t main, size_t index) {
  const size_t words = sizeof(struct mp_table_leaves) / WORD;
  if (index % words * WORD != offsetof(struct mp_table_leaves, main))
    return;
  struct heap_memory *memory = reading->memory;
  struct piece *piece = reading->buffer.items;
  const uintptr_t start = reading->branch_start + (index / words << MP_LEAF_BITS),
                  leaves = reading->branch + index * WORD,
                  minor = memory_word(memory, leaves + offsetof(struct mp_table_leaves, minor));
  uint64_t parts = reading->skips_inherited
                       ? memory_word(memory, leaves + offsetof(struct mp_table_leaves, own_parts))
                       : UINT64_MAX;
  for (size_t cell = 0; parts; cell += PIECE_CELLS, parts >>= PIECE_PARTS) {
    if (!(parts % (1 << PIECE_PARTS)))
      continue;
    unsigned kinds = 0;
    for (size_t kind = minor ? 0 : MP_PLACES - 1; kind < MP_PLACES; kind++) {
      const uintptr_t slots = kind == MP_PLACES - 1
                                  ? main + offsetof(struct mp_table_leaf, slots)
                                  : minor + kind * MP_LEAF_CELLS * sizeof(uint32_t);
      const struct mp_range range = {slots + cell * sizeof(uint32_t), sizeof piece->slots[kind]};
      kinds |= (unsigned)!!memory_copy_used(memory, range, piece->slots[kind]) << kind;
    }
    const struct mp_range large = {main + cell / GROUP_CELLS * sizeof *piece->large,
                                   sizeof piece->large};
    if (memory_copy_used(memory, large, piece->large) || kinds)
      visit_piece(reading, piece, start + cell * MP_CELL_SIZE, kinds);
  }
}

static void visit_branch(struct reading *reading, uintptr_t branch, size_t index) {
  reading->branch = branch;
  reading->branch_start = index << MP_BRANCH_BITS;
  for_each_pointer(reading,
                   (struct mp_range){branch, BRANCH_LEAVES * sizeof(struct mp_table_leaves)},
                   visit_leaf);
}

static void read_address_table(struct reading *reading, const struct mp_store_place *place) {
  if (!spill_reserve(&reading->buffer, sizeof(struct piece)))
    return;
  for_each_pointer(reading, (struct mp_range){place->table.chunks, (size_t)CHUNK_COUNT * WORD},
                   copy_chunk);
  copy_wide_records(reading, place->table.newest_wide);
  for_each_pointer(reading, (struct mp_range){place->table.branches, (size_t)BRANCH_COUNT * WORD},
                   visit_branch);
}

// Visits the blocks of a span. A slab's records beyond `carved` have never been used.
static void visit_span(struct reading *reading, const struct mp_span *span) {
  struct mp_record *records = reading->buffer.items;
  const size_t count =
      mp_min(mp_min(span->capacity, span->block_size ? span->carved : 1), SLAB_RECORDS);
  reading->is_damaged |= count && !memory_read(reading->memory, (uintptr_t)span->records, records,
                                               count * sizeof *records);
  for (size_t index = 0; index < count && !reading->is_damaged; index++) {
    struct mp_live_block block;
    if (!mp_record_read(&records[index], &block))
      continue;
    block.size = block.size == MP_RECORD_SIZE_MAX ? span->large_size : block.size;
    reading->visit(reading->context, span->start + index * span->block_size, &block);
  }
}

static void read_slab_heap(struct reading *reading, const struct mp_store_place *place) {
  struct mp_heap_layout layout;
  struct mp_span spans[SPAN_BATCH];
  const size_t end = memory_word(reading->memory, place->slabs.end_of_used);
  reading->is_damaged =
      !memory_read(reading->memory, place->slabs.layout, &layout, sizeof layout) ||
      end > ((size_t)1 << (MP_ADDRESS_BITS - MP_UNIT_BITS));
  if (!spill_reserve(&reading->buffer, SLAB_RECORDS * sizeof(struct mp_record)))
    return;
  for (size_t first = 0; first < end && !reading->is_damaged; first += SPAN_BATCH) {
    const size_t count = mp_min(end - first, SPAN_BATCH);
    reading->is_damaged =
        !memory_read(reading->memory, (uintptr_t)layout.spans + first * sizeof *spans, spans,
                     count * sizeof *spans);
    for (size_t index = 0; index < count && !reading->is_damaged; index++)
      if (!reading->skips_inherited || spans[index].fork_depth == layout.fork_depth ||
          (spans[index].block_size && !spans[index].is_full)) // It may be a current slab.
        visit_span(reading, &spans[index]);
  }
}

bool store_for_each_block(struct heap_memory *memory, struct spill_space *space,
                          const struct mp_store_place *place, bool skips_inherited,
                          mp_placed_visitor *visit, void *context) {
  const struct spill_array empty = {.space = space};
  struct reading reading = {memory, visit, context, empty, empty,          empty,
                            empty,  0,     0,       false, skips_inherited};
  if (place->kind == MP_ADDRESS_TABLE)
    read_address_table(&reading, place);
  else if (place->kind == MP_SLAB_HEAP)
    read_slab_heap(&reading, place);
  else
    reading.is_damaged = true;
  spill_drop(&reading.chunks);
  spill_drop(&reading.records);
  spill_drop(&reading.wide);
  spill_drop(&reading.buffer);
  return !reading.is_damaged;
}
