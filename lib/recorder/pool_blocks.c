#include "recorder/pool_blocks.h"

#include "os/mapping.h"

enum { FIRST_CHAINS = 1024, GROWTH = 4 };

// A pool that has blocks also has a record with address 0, which closes its ring.
struct mp_pool_record {
  struct mp_pool_record *next; // In its chain, or among the spares.
  uint64_t pool;
  uintptr_t address;
  struct mp_pool_record *before, *after;
  struct mp_pool_block block;
  struct mp_pool_record *older;
};

// Neighbouring blocks get neighbouring chains.
static struct mp_pool_record **chain_of(const struct mp_pool_blocks *blocks, uint64_t pool,
                                        uintptr_t address) {
  const uint64_t spread =
      mp_hash_word(mp_hash_word(pool, address % 16), address / MP_SMALLEST_PAGE_SIZE);
  return &blocks->chains[(spread + address / 16) & (blocks->chain_count - 1)];
}

static struct mp_pool_record **link_to(const struct mp_pool_blocks *blocks, uint64_t pool,
                                       uintptr_t address) {
  struct mp_pool_record **link = chain_of(blocks, pool, address);
  while (*link && ((*link)->address != address || (*link)->pool != pool))
    link = &(*link)->next;
  return link;
}

static void put_in_chain(const struct mp_pool_blocks *blocks, struct mp_pool_record *record) {
  struct mp_pool_record **chain = chain_of(blocks, record->pool, record->address);
  record->next = *chain;
  *chain = record;
}

static void grow(struct mp_pool_blocks *blocks) {
  struct mp_pool_record **old = blocks->chains;
  const size_t old_count = blocks->chain_count, count = mp_max(GROWTH * old_count, FIRST_CHAINS);
  struct mp_pool_record **grown = mp_map(count * sizeof(void *), "memprof pool table", 0);
  if (!grown)
    return;
  blocks->chains = grown;
  blocks->chain_count = count;
  for (size_t index = 0; index < old_count; index++)
    for (struct mp_pool_record *record = old[index], *next; record; record = next)
      next = record->next, put_in_chain(blocks, record);
  mp_unmap(old, old_count * sizeof(void *));
}

static struct mp_pool_record *add(struct mp_pool_blocks *blocks, uint64_t pool, uintptr_t address) {
  struct mp_pool_record *record = blocks->spares;
  if (record) {
    blocks->spares = record->next;
  } else if ((record = mp_arena_take(&blocks->arena, sizeof *record, sizeof(void *)))) {
    record->older = blocks->newest;
    MP_RELEASE(blocks->newest, record);
  } else {
    return NULL;
  }
  record->pool = pool;
  record->address = address;
  record->before = record->after = record;
  put_in_chain(blocks, record);
  blocks->count++;
  return record;
}

static void drop(struct mp_pool_blocks *blocks, struct mp_pool_record *record) {
  *link_to(blocks, record->pool, record->address) = record->next;
  record->before->after = record->after;
  record->after->before = record->before;
  MP_STORE(record->block.key, 0);
  record->next = blocks->spares;
  blocks->spares = record;
  blocks->count--;
}

bool mp_pool_blocks_insert(struct mp_pool_blocks *blocks, uint64_t pool, uintptr_t address,
                           struct mp_pool_block block) {
  if (blocks->count >= blocks->chain_count)
    grow(blocks);
  struct mp_pool_record *ring =
      blocks->chains ? *link_to(blocks, pool, 0) ?: add(blocks, pool, 0) : NULL;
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
  struct mp_pool_record *record = blocks->chains ? *link_to(blocks, pool, address) : NULL;
  record = record && !address ? record->after : record;
  if (!record || !record->address)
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
