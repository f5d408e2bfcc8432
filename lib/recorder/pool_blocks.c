#include "recorder/pool_blocks.h"

// A pool that has blocks also has a record with address 0, which is the head of its circular list.
struct mp_pool_record {
  struct mp_address_node node;           // Its scope is the pool.
  struct mp_pool_record *before, *after; // Spare records are linked through `after`.
  struct mp_pool_block block;
  struct mp_pool_record *older;
};

static struct mp_pool_record *find(struct mp_pool_blocks *blocks, uint64_t pool,
                                   uintptr_t address) {
  return (struct mp_pool_record *)mp_address_hash_find(&blocks->table, pool, address);
}

static struct mp_pool_record *add(struct mp_pool_blocks *blocks, uint64_t pool, uintptr_t address) {
  struct mp_pool_record *record = blocks->spares;
  if (record) {
    blocks->spares = record->after;
  } else if ((record = mp_arena_take(&blocks->arena, sizeof *record, sizeof(void *)))) {
    record->older = blocks->newest;
    MP_RELEASE(blocks->newest, record);
  } else {
    return NULL;
  }
  record->node = (struct mp_address_node){NULL, pool, address};
  record->before = record->after = record;
  mp_address_hash_add(&blocks->table, &record->node);
  return record;
}

static void drop(struct mp_pool_blocks *blocks, struct mp_pool_record *record) {
  mp_address_hash_take(&blocks->table, record->node.scope, record->node.address);
  record->before->after = record->after;
  record->after->before = record->before;
  MP_STORE(record->block.key, 0);
  record->after = blocks->spares;
  blocks->spares = record;
}

bool mp_pool_blocks_insert(struct mp_pool_blocks *blocks, uint64_t pool, uintptr_t address,
                           struct mp_pool_block block) {
  struct mp_pool_record *ring = find(blocks, pool, 0) ?: add(blocks, pool, 0);
  struct mp_pool_record *record = ring ? add(blocks, pool, address) : NULL;
  if (!record)
    return false;
  record->before = ring->before;
  record->after = ring;
  ring->before->after = record;
  ring->before = record;
  record->block = (struct mp_pool_block){0, block.size, block.time, block.cpu};
  MP_RELEASE(record->block.key, block.key);
  return true;
}

static struct mp_live_block live_block_of(const struct mp_pool_record *record) {
  const uint64_t key = MP_ACQUIRE(record->block.key);
  const struct mp_pool_block *block = &record->block;
  return (struct mp_live_block){key, block->size, block->time, block->cpu, MP_UNWEIGHTED,
                                0,   NULL,        {0, 0, 0},   false};
}

bool mp_pool_blocks_take(struct mp_pool_blocks *blocks, uint64_t pool, uintptr_t address,
                         struct mp_live_block *block) {
  struct mp_pool_record *record = find(blocks, pool, address);
  record = record && !address ? record->after : record;
  if (!record || !record->node.address)
    return false;
  struct mp_pool_record *neighbour = record->after;
  *block = live_block_of(record);
  drop(blocks, record);
  if (neighbour->after == neighbour)
    drop(blocks, neighbour);
  return true;
}

void mp_pool_blocks_for_each(const struct mp_pool_blocks *blocks, mp_block_visitor *visit,
                             void *context) {
  for (const struct mp_pool_record *record = MP_ACQUIRE(blocks->newest); record;
       record = record->older) {
    const struct mp_live_block block = live_block_of(record);
    if (block.key)
      visit(context, &block);
  }
}
