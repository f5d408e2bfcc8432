#include "blocks/address_table.h"

#include "base/bytes.h"
#include "os/mapping.h"

enum {
  BRANCH_LEAVES = 1 << (MP_BRANCH_BITS - MP_LEAF_BITS),
  GROUP_CELLS = MP_LARGE_CELL_SIZE / MP_CELL_SIZE,
  PART_CELLS = (1 << MP_PART_BITS) / MP_CELL_SIZE,
  LEAF_PARTS = MP_LEAF_CELLS / PART_CELLS,
};
_Static_assert(LEAF_PARTS == 64, "`own_parts` is one word");

struct mp_table_leaves *mp_table_branches[1 << (MP_ADDRESS_BITS - MP_BRANCH_BITS)];
size_t mp_least_spacing;

// Bitmaps of the branches, and of the leaves in each, that have `own_parts`. A branch's lies after
// its leaves. These bits are set first, so that a fork meanwhile leaves no `own_parts` uncleared.
static uint64_t own_branches[MP_COUNT(mp_table_branches) / 64];
#define BRANCH_SIZE (BRANCH_LEAVES * sizeof(struct mp_table_leaves) + BRANCH_LEAVES / 8)

static uint64_t *own_leaves_of(struct mp_table_leaves *branch) {
  return (uint64_t *)(branch + BRANCH_LEAVES);
}

static void set_bit(uint64_t *bits, size_t index) {
  __atomic_fetch_or(&bits[index / 64], (uint64_t)1 << index % 64, __ATOMIC_ACQ_REL);
}

// Returns the first set bit from `index` on, or `count` if there is none.
static size_t next_bit(const uint64_t *bits, size_t index, size_t count) {
  for (; index < count; index = mp_round_down(index, 64) + 64) {
    const uint64_t rest = MP_ACQUIRE(bits[index / 64]) >> index % 64; // Pairs with set_bit().
    if (rest)
      return index + (size_t)__builtin_ctzl(rest);
  }
  return count;
}

#define FOR_EACH_BIT(index, bits, count)                                                           \
  for (size_t index = 0; ((index) = next_bit(bits, index, count)) < (count); (index)++)

static void *node_at(void *place, size_t size) {
  void **link = place, *node = MP_ACQUIRE(*link);
  if (node)
    return node;
  void *made = mp_map(size, "memprof index", MP_MAP_SPARSE);
  if (!made || MP_COMPARE_EXCHANGE(*link, node, made))
    return made;
  mp_unmap(made, size);
  return node;
}

static bool map_leaves(uintptr_t address, bool needs_minor) {
  const size_t high = address >> MP_BRANCH_BITS, low = (address >> MP_LEAF_BITS) % BRANCH_LEAVES;
  struct mp_table_leaves *branch =
      address >> MP_ADDRESS_BITS ? NULL : node_at(&mp_table_branches[high], BRANCH_SIZE);
  if (!branch)
    return false;
  struct mp_table_leaves *leaves = &branch[low];
  struct mp_table_leaf *leaf = node_at(&leaves->main, sizeof *leaf);
  const size_t part = (address >> MP_PART_BITS) % LEAF_PARTS;
  if (leaf && !(MP_LOAD(leaves->own_parts) >> part & 1)) {
    set_bit(own_branches, high);
    set_bit(own_leaves_of(branch), low);
    set_bit(&leaves->own_parts, part);
  }
  return leaf && (!needs_minor || node_at(&leaves->minor, (MP_PLACES - 1) * sizeof *leaves->minor));
}

static void after_fork(void) {
  FOR_EACH_BIT(high, own_branches, MP_COUNT(mp_table_branches)) {
    struct mp_table_leaves *branch = mp_table_branches[high];
    FOR_EACH_BIT(low, own_leaves_of(branch), BRANCH_LEAVES) { branch[low].own_parts = 0; }
    mp_fill(own_leaves_of(branch), 0, BRANCH_LEAVES / 8);
  }
  mp_fill(own_branches, 0, sizeof own_branches);
  mp_wide_table_after_fork();
}

static uintptr_t owner_of(uint32_t slot, uintptr_t near) {
  return slot ? mp_round_down(near, MP_CELL_SIZE) + (size_t)(slot % MP_PLACES) * MP_PLACE_SIZE : 0;
}

static uintptr_t owner_of_large(uint64_t slot, uintptr_t near) {
  return slot ? mp_round_down(near, MP_LARGE_CELL_SIZE) + (slot >> 32) - 1 : 0;
}

uintptr_t mp_table_prepare_insert(uintptr_t address, size_t size) {
  const bool is_minor = !mp_ends_cell(address, size);
  if (!map_leaves(address, is_minor))
    return 1;
  const struct mp_table_slots slots = mp_table_slots_at(address);
  const uint32_t usual = MP_LOAD(*slots.usual);
  const uint64_t large = MP_LOAD(*slots.large);
  return mp_slot_is_of(usual, address) || mp_large_slot_is_of(large, address) ? address
         : size >= MP_LARGE_CELL_SIZE ? owner_of_large(large, address)
         : is_minor                   ? owner_of(MP_LOAD(*mp_minor_slot(slots, address)), address)
                                      : owner_of(usual, address);
}

typedef void slot_visitor(void *context, uintptr_t address, uint32_t slot);

MP_INLINE bool is_group_used(const uint32_t *first) {
  uint64_t any = 0;
  for (size_t word = 0; word < GROUP_CELLS / 2; word++)
    any |= ((const uint64_t *)first)[word];
  return any;
}

// Visits the `parts` by rising address. A large block is always the last to start in its cell.
MP_INLINE void visit_leaves(const struct mp_table_leaves *leaves, uint64_t parts, uintptr_t start,
                            slot_visitor *visit, void *context) {
  const struct mp_table_leaf *leaf = MP_ACQUIRE(leaves->main);
  uint32_t (*minor)[MP_LEAF_CELLS] = leaf ? MP_ACQUIRE(leaves->minor) : NULL;
  for (size_t first = 0; leaf && first < MP_LEAF_CELLS; first += GROUP_CELLS) {
    if (!(parts >> first / PART_CELLS & 1)) {
      first += PART_CELLS - GROUP_CELLS;
      continue;
    }
    size_t places = 0;
    for (size_t place = 0; minor && place < MP_PLACES - 1; place++)
      places = is_group_used(&minor[place][first]) ? place + 1 : places;
    const size_t end = places || is_group_used(&leaf->slots[first]) ? first + GROUP_CELLS : first;
    for (size_t cell = first; cell < end; cell++) {
      for (size_t place = 0; place <= places; place++) {
        const uint32_t slot =
            MP_ACQUIRE(*(place < places ? &minor[place][cell] : &leaf->slots[cell]));
        if (slot)
          visit(context, owner_of(slot, start + cell * MP_CELL_SIZE), slot);
      }
    }
    const uint64_t large = MP_ACQUIRE(leaf->large[first / GROUP_CELLS]);
    if (large)
      visit(context, owner_of_large(large, start + first * MP_CELL_SIZE), (uint32_t)large);
  }
}

MP_INLINE void for_each_slot(slot_visitor *visit, void *context) {
  for (uintptr_t high = 0; high < MP_COUNT(mp_table_branches); high++) {
    const struct mp_table_leaves *branch = MP_ACQUIRE(mp_table_branches[high]);
    for (uintptr_t low = 0; branch && low < BRANCH_LEAVES; low++)
      visit_leaves(&branch[low], UINT64_MAX, high << MP_BRANCH_BITS | low << MP_LEAF_BITS, visit,
                   context);
  }
}

static bool read_slot(uintptr_t address, uint32_t slot, struct mp_live_block *block) {
  const uint32_t number = slot >> MP_SLOT_NUMBER_SHIFT;
  const struct mp_live_block *wide =
      number == MP_NUMBER_FOR_WIDE ? mp_wide_table_around(address) : NULL;
  if (wide)
    *block = *wide;
  else if (number <= MP_NUMBER_FOR_WIDE || !mp_shared_record_read(number, block))
    return false;
  block->cpu |= slot & MP_SLOT_LEAK_IGNORED ? MP_LEAK_IGNORED : 0;
  return true;
}

struct visiting {
  mp_placed_visitor *placed;
  mp_block_visitor *unplaced; // If set, wide blocks are skipped, and visited separately.
  void *context;
};

static void visit_block(void *context, uintptr_t address, uint32_t slot) {
  const struct visiting *visiting = context;
  struct mp_live_block block;
  if ((visiting->unplaced && slot >> MP_SLOT_NUMBER_SHIFT == MP_NUMBER_FOR_WIDE) ||
      !read_slot(address, slot, &block))
    return;
  if (visiting->unplaced)
    visiting->unplaced(visiting->context, &block);
  else
    visiting->placed(visiting->context, address, &block);
}

static void for_each_in_order(mp_placed_visitor *visit, void *context) {
  for_each_slot(visit_block, &(struct visiting){visit, NULL, context});
}

static void for_each_live(mp_block_visitor *visit, void *context) {
  FOR_EACH_BIT(high, own_branches, MP_COUNT(mp_table_branches)) {
    struct mp_table_leaves *branch = MP_ACQUIRE(mp_table_branches[high]);
    FOR_EACH_BIT(low, own_leaves_of(branch), BRANCH_LEAVES) {
      visit_leaves(&branch[low], MP_ACQUIRE(branch[low].own_parts),
                   high << MP_BRANCH_BITS | low << MP_LEAF_BITS, visit_block,
                   &(struct visiting){NULL, visit, context});
    }
  }
  mp_wide_table_for_each(visit, context);
}

static void visit_narrow_block(void *context, uintptr_t address, uint32_t slot) {
  if (slot >> MP_SLOT_NUMBER_SHIFT != MP_NUMBER_FOR_WIDE)
    visit_block(context, address, slot);
}

// Each leaf is given back before the next is read, since the visitor takes memory. The nodes stay
// mapped, for a search for pins that another thread may have begun.
void mp_table_drain(mp_placed_visitor *visit, void *context) {
  mp_fill(own_branches, 0, sizeof own_branches);
  for (uintptr_t high = 0; high < MP_COUNT(mp_table_branches); high++) {
    struct mp_table_leaves *branch = mp_table_branches[high];
    for (uintptr_t low = 0; branch && low < BRANCH_LEAVES; low++) {
      struct mp_table_leaves *leaves = &branch[low];
      if (!leaves->main)
        continue;
      visit_leaves(leaves, UINT64_MAX, high << MP_BRANCH_BITS | low << MP_LEAF_BITS,
                   visit_narrow_block, &(struct visiting){visit, NULL, context});
      mp_map_discard(leaves->main, sizeof *leaves->main);
      if (leaves->minor)
        mp_map_discard(leaves->minor, (MP_PLACES - 1) * sizeof *leaves->minor);
    }
    if (branch)
      MP_STORE(mp_table_branches[high], NULL);
  }
}

static void count_slot(void *count, uintptr_t address, uint32_t slot) {
  (void)address, (void)slot, ++*(size_t *)count;
}

static size_t most_live(void) {
  size_t count = 0;
  for_each_slot(count_slot, &count);
  return count;
}

static bool holds(uintptr_t start, uint32_t slot, uintptr_t address) {
  struct mp_live_block block;
  return read_slot(start, slot, &block) && address - start < block.size;
}

static bool ignore_leak_by_slot(uint32_t *place, uintptr_t cell, uintptr_t address) {
  uint32_t slot = place ? MP_ACQUIRE(*place) : 0;
  return holds(owner_of(slot, cell), slot, address) &&
         MP_COMPARE_EXCHANGE(*place, slot, slot | MP_SLOT_LEAK_IGNORED);
}

// Finds the block around `address` by searching backwards: wide blocks, then small, then large.
static void ignore_leak(uintptr_t address) {
  struct mp_live_block *wide = mp_wide_table_around(address);
  if (wide) {
    wide->cpu |= MP_LEAK_IGNORED;
    return;
  }
  for (size_t back = 0; back <= MP_LARGE_CELL_SIZE; back += MP_PLACE_SIZE) {
    const struct mp_table_slots slots = mp_table_slots_at(address - back);
    if (slots.usual &&
        (ignore_leak_by_slot(slots.usual, address - back, address) ||
         ignore_leak_by_slot(mp_minor_slot(slots, address - back), address - back, address)))
      return;
  }
  for (size_t back = 0; back <= MP_RECORD_SIZE_MAX + MP_LARGE_CELL_SIZE;
       back += MP_LARGE_CELL_SIZE) {
    uint64_t *place = mp_table_slots_at(address - back).large,
             slot = place ? MP_ACQUIRE(*place) : 0;
    const uintptr_t start = owner_of_large(slot, address - back);
    if (holds(start, (uint32_t)slot, address))
      MP_COMPARE_EXCHANGE(*place, slot, slot | MP_SLOT_LEAK_IGNORED);
    if (start && start <= address)
      return;
  }
}

const struct mp_store mp_address_table = {.cache_size = sizeof(struct mp_table_cache),
                                          .for_each_live = for_each_live,
                                          .after_fork = after_fork,
                                          .for_each_in_order = for_each_in_order,
                                          .most_live = most_live,
                                          .ignore_leak = ignore_leak};
