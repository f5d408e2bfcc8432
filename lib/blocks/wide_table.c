#include "blocks/wide_table.h"

#include "base/bytes.h"
#include "base/lock.h"

enum { STRIPES = 64 };

uint64_t mp_wide_filter[(1 << MP_WIDE_BUCKET_BITS) / 64];

// All blocks of a bucket are in one stripe.
static struct stripe {
  struct mp_lock lock;
  struct mp_address_hash table;
} stripes[STRIPES];
// The blocks of a bucket besides its first. Few have any, so most pages are never written. A count
// that reaches UINT8_MAX stays there.
static uint8_t further_blocks[1 << MP_WIDE_BUCKET_BITS];
struct mp_wide_record *mp_newest_wide_record;
static struct mp_lock_free_stack spares;
static MP_THREAD_VARIABLE bool holding_stripe_storage;
#define holding_stripe MP_THIS_THREAD(holding_stripe_storage)

static struct stripe *lock_stripe(uintptr_t address) {
  if (holding_stripe)
    return NULL;
  holding_stripe = true;
  struct stripe *stripe = &stripes[(mp_wide_bucket(address) * MP_HASH_MULTIPLIER >> 48) % STRIPES];
  mp_lock_acquire(&stripe->lock);
  return stripe;
}

static void unlock_stripe(struct stripe *stripe) {
  mp_lock_release(&stripe->lock);
  holding_stripe = false;
}

static void count_in_bucket(uintptr_t address, int change) {
  const size_t bucket = mp_wide_bucket(address);
  if (change > 0 ? !mp_wide_table_may_hold(address) : !further_blocks[bucket])
    MP_FETCH_XOR(mp_wide_filter[bucket / 64], (uint64_t)1 << bucket % 64);
  else if (further_blocks[bucket] != UINT8_MAX)
    further_blocks[bucket] = (uint8_t)(further_blocks[bucket] + change);
}

static struct mp_wide_record *new_record(struct mp_arena *arena) {
  struct mp_wide_record *record = (struct mp_wide_record *)mp_lock_free_pop(&spares);
  if (record || !(record = mp_arena_take(arena, sizeof *record, _Alignof(struct mp_wide_record))))
    return record;
  record->older = MP_LOAD(mp_newest_wide_record);
  while (!MP_COMPARE_EXCHANGE(mp_newest_wide_record, record->older, record)) {
  }
  return record;
}

bool mp_wide_table_insert(struct mp_arena *arena, uintptr_t address,
                          const struct mp_live_block *block) {
  struct mp_wide_record *record = holding_stripe ? NULL : new_record(arena);
  if (!record)
    return false;
  struct mp_live_block unpublished = *block;
  unpublished.key = 0;
  record->node.address = address;
  record->block = unpublished;
  MP_RELEASE(record->block.key, block->key);

  struct stripe *stripe = lock_stripe(address);
  mp_address_hash_add(&stripe->table, &record->node);
  count_in_bucket(address, 1);
  unlock_stripe(stripe);
  return true;
}

bool mp_wide_table_take(uintptr_t address, struct mp_live_block *block) {
  struct stripe *stripe = mp_wide_table_may_hold(address) ? lock_stripe(address) : NULL;
  if (!stripe)
    return false;
  char *node = (char *)mp_address_hash_take(&stripe->table, 0, address);
  if (node)
    count_in_bucket(address, -1);
  unlock_stripe(stripe);
  if (!node)
    return false;
  struct mp_wide_record *found =
      (struct mp_wide_record *)(node - offsetof(struct mp_wide_record, node));
  *block = found->block;
  MP_STORE(found->block.key, 0);
  mp_lock_free_push(&spares, &found->spare_link);
  return true;
}

struct mp_live_block *mp_wide_table_around(uintptr_t address) {
  struct mp_wide_record *record = MP_ACQUIRE(mp_newest_wide_record);
  while (record &&
         !(MP_ACQUIRE(record->block.key) && address - record->node.address < record->block.size))
    record = record->older;
  return record ? &record->block : NULL;
}

void mp_wide_table_for_each(mp_block_visitor *visit, void *context) {
  for (const struct mp_wide_record *record = MP_ACQUIRE(mp_newest_wide_record); record;
       record = record->older) {
    const uint64_t key = MP_ACQUIRE(record->block.key);
    struct mp_live_block block = record->block;
    block.key = key;
    if (key)
      visit(context, &block);
  }
}

void mp_wide_table_after_fork(void) {
  bool was_changing = false;
  for (size_t number = 0; mp_newest_wide_record && number < STRIPES; number++)
    was_changing |= mp_lock_is_held(&stripes[number].lock);
  if (!was_changing || holding_stripe)
    return;
  // The filter keeps its bits, which only causes false positives.
  mp_fill(stripes, 0, sizeof stripes);
  mp_newest_wide_record = NULL;
  spares = (struct mp_lock_free_stack){0};
}
