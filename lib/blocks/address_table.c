#include "blocks/address_table.h"

#include "common/mapping.h"
#include "common/shelf.h"

enum { CHUNK_RECORDS = 1 << MP_RECORD_CHUNK_BITS };
#define BRANCH_SIZE (sizeof(uint32_t *) * 2 << (MP_BRANCH_BITS - MP_LEAF_BITS))
#define LEAF_SIZE (sizeof(uint32_t) << (MP_LEAF_BITS - MP_SLOT_BITS))

uint32_t **mp_table_branches[1 << (MP_ADDRESS_BITS - MP_BRANCH_BITS)];
struct mp_record *mp_record_chunks[1 << (32 - MP_RECORD_CHUNK_BITS)];

static size_t last_chunk; // Raised atomically; the chunk is then stored with release, for the scan.
static struct mp_shelf batches;

static void *node_at(void **link, size_t size) {
  void *node = MP_ACQUIRE(*link);
  if (node)
    return node;
  void *made = mp_map(size, "memprof index", MP_MAP_SPARSE);
  if (!made || MP_COMPARE_EXCHANGE(*link, node, made))
    return made;
  mp_unmap(made, size);
  return node;
}

uint32_t *mp_table_make_slot(uintptr_t address) {
  if (address >> MP_ADDRESS_BITS)
    return NULL;
  void **branch = node_at((void **)&mp_table_branches[address >> MP_BRANCH_BITS], BRANCH_SIZE);
  return branch && node_at(&branch[mp_table_leaf_number(address)], LEAF_SIZE)
             ? mp_table_slot(address)
             : NULL;
}

// On the shelf, a batch is linked through the second word of its first record, and the second word
// of its next record holds the number of the first.

static struct mp_record *second_of(const struct mp_record *first) {
  return mp_table_record((uint32_t)first->key_and_size);
}

void mp_table_set_batch_aside(struct mp_table_cache *cache) {
  if (cache->spare_batch) {
    struct mp_record *first = mp_table_record(cache->spare_batch);
    second_of(first)->time_and_cpu = cache->spare_batch;
    mp_shelf_put(&batches, (struct mp_shelf_link *)&first->next_free);
  }
  cache->spare_batch = cache->free;
  cache->free_count = 0;
}

static uint32_t take_shelved_batch(void) {
  const char *link = (const char *)mp_shelf_take(&batches);
  if (!link)
    return 0;
  const struct mp_record *first = (const void *)(link - offsetof(struct mp_record, next_free));
  return (uint32_t)second_of(first)->time_and_cpu;
}

static uint32_t make_batch(struct mp_table_cache *cache) {
  if (cache->next_unused % CHUNK_RECORDS == 0) {
    const size_t size = CHUNK_RECORDS * sizeof(struct mp_record);
    bool filled_one = cache->next_unused;
    struct mp_record *chunk = mp_map(size, "memprof records", filled_one ? MP_MAP_DENSE : 0);
    size_t number = chunk ? MP_FETCH_ADD(last_chunk, 1) + 1 : SIZE_MAX;
    if (number >= MP_COUNT(mp_record_chunks)) {
      mp_unmap(chunk, size);
      return 0;
    }
    MP_RELEASE(mp_record_chunks[number], chunk);
    cache->next_unused = (uint32_t)number * CHUNK_RECORDS;
  }
  uint32_t first = cache->next_unused;
  struct mp_record *records = mp_table_record(first);
  for (uint32_t index = 0; index < MP_RECORD_BATCH; index++)
    records[index].key_and_size = (uint32_t)(first + index + 1);
  cache->next_unused += MP_RECORD_BATCH;
  return first;
}

bool mp_table_refill(struct mp_table_cache *cache) {
  cache->free = cache->spare_batch ? cache->spare_batch : take_shelved_batch();
  cache->spare_batch = 0;
  if (!cache->free)
    cache->free = make_batch(cache);
  cache->free_count = cache->free ? MP_RECORD_BATCH : 0;
  return cache->free;
}

static void for_each_live(mp_block_visitor *visit, void *context) {
  size_t last = mp_min(MP_ACQUIRE(last_chunk), MP_COUNT(mp_record_chunks) - 1);
  for (size_t number = 1; number <= last; number++) {
    const struct mp_record *chunk = MP_ACQUIRE(mp_record_chunks[number]);
    for (size_t index = 0; chunk && index < CHUNK_RECORDS; index++) {
      struct mp_live_block block;
      if (mp_record_read(&chunk[index], &block))
        visit(context, &block);
    }
  }
  mp_wide_table_for_each(visit, context);
}

static void visit_slot(uint32_t number, uintptr_t address, mp_placed_visitor *visit,
                       void *context) {
  struct mp_live_block block;
  const struct mp_live_block *found = number == MP_SLOT_WIDE ? mp_wide_table_around(address)
                                      : mp_record_read(mp_table_record(number), &block) ? &block
                                                                                        : NULL;
  if (found)
    visit(context, address, found);
}

enum { GROUP_SLOTS = MP_CACHE_LINE / sizeof(uint32_t) };

// Most of a leaf is usually empty.
static bool is_group_used(const uint32_t *leaf, size_t first) {
  uint64_t any = 0;
  for (size_t word = 0; leaf && word < MP_CACHE_LINE / sizeof any; word++)
    any |= ((const uint64_t *)(leaf + first))[word];
  return any;
}

// `leaves` are those for the even and the odd multiples of 8.
static void visit_leaves(uint32_t *const leaves[2], uintptr_t start, mp_placed_visitor *visit,
                         void *context) {
  const uint32_t *even = MP_ACQUIRE(leaves[0]), *odd = MP_ACQUIRE(leaves[1]);
  for (size_t first = 0; (even || odd) && first < LEAF_SIZE / sizeof *even; first += GROUP_SLOTS) {
    if (!is_group_used(even, first) && !is_group_used(odd, first))
      continue;
    for (size_t place = 2 * first; place < 2 * (first + GROUP_SLOTS); place += odd ? 1 : 2) {
      const uint32_t *leaf = place % 2 ? odd : even;
      const uint32_t number = leaf ? MP_LOAD(leaf[place / 2]) : MP_SLOT_EMPTY;
      if (number)
        visit_slot(number, start + (place << (MP_SLOT_BITS - 1)), visit, context);
    }
  }
}

static void for_each_in_order(mp_placed_visitor *visit, void *context) {
  for (uintptr_t high = 0; high < MP_COUNT(mp_table_branches); high++) {
    uint32_t **branch = MP_ACQUIRE(mp_table_branches[high]);
    for (uintptr_t low = 0; branch && low < 1 << (MP_BRANCH_BITS - MP_LEAF_BITS); low++)
      visit_leaves(branch + 2 * low, high << MP_BRANCH_BITS | low << MP_LEAF_BITS, visit, context);
  }
}

static size_t most_live(void) {
  return MP_LOAD(last_chunk) * CHUNK_RECORDS + mp_wide_table_most_live();
}

static void excuse(uintptr_t address) {
  const size_t step = (size_t)1 << (MP_SLOT_BITS - 1);
  struct mp_live_block block, *wide = mp_wide_table_around(address);
  if (wide)
    wide->cpu |= MP_EXCUSED;
  for (uintptr_t start = mp_round_down(address, step);
       !wide && start && address - start < MP_RECORD_SIZE_MAX; start -= step) {
    const uint32_t *slot = mp_table_slot(start), number = slot ? MP_LOAD(*slot) : MP_SLOT_EMPTY;
    if (number > MP_SLOT_WIDE && mp_record_read(mp_table_record(number), &block) &&
        address - start < block.size)
      mp_record_excuse(mp_table_record(number));
    if (number)
      return;
  }
}

const struct mp_store mp_address_table = {.cache_size = sizeof(struct mp_table_cache),
                                          .for_each_live = for_each_live,
                                          .after_fork = mp_wide_table_after_fork,
                                          .for_each_in_order = for_each_in_order,
                                          .most_live = most_live,
                                          .excuse = excuse};
