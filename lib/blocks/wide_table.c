#include "blocks/wide_table.h"

#include "base/bytes.h"
#include "base/lock.h"
#include "base/lock_free_stack.h"
#include "os/mapping.h"

enum { STRIPES = 64, FIRST_CHAINS = 64, GROWTH = 8 };

struct wide_record {
  struct mp_lock_free_link spare_link;
  struct wide_record *next;  // In its chain.
  struct wide_record *older; // Of all that were ever made.
  uintptr_t address;
  struct mp_live_block block;
};

uint64_t mp_wide_filter[(1 << MP_WIDE_BUCKET_BITS) / 64];

// All blocks of a bucket are in one stripe.
static struct stripe {
  struct mp_lock lock;
  size_t count, chain_count;
  struct wide_record **chains;
} stripes[STRIPES];
static struct wide_record *first_chains[STRIPES][FIRST_CHAINS];
static uint8_t bucket_sizes[1 << MP_WIDE_BUCKET_BITS]; // They stick at their maximum.
static struct wide_record *newest;
static struct mp_lock_free_stack spares;
static MP_THREAD_VARIABLE bool holding_stripe_storage;
#define holding_stripe MP_THIS_THREAD(holding_stripe_storage)

static struct stripe *lock_stripe(uintptr_t address) {
  if (holding_stripe)
    return NULL;
  holding_stripe = true;
  const size_t number = (mp_wide_bucket(address) * MP_HASH_MULTIPLIER >> 48) % STRIPES;
  struct stripe *stripe = &stripes[number];
  mp_lock_acquire(&stripe->lock);
  if (!stripe->chains) {
    stripe->chains = first_chains[number];
    stripe->chain_count = FIRST_CHAINS;
  }
  return stripe;
}

static void unlock_stripe(struct stripe *stripe) {
  mp_lock_release(&stripe->lock);
  holding_stripe = false;
}

static struct wide_record **chain_of(const struct stripe *stripe, uintptr_t address) {
  return &stripe->chains[mp_hash_word(0, address) >> 16 & (stripe->chain_count - 1)];
}

static void link_record(const struct stripe *stripe, struct wide_record *record) {
  struct wide_record **chain = chain_of(stripe, record->address);
  record->next = *chain;
  *chain = record;
}

static void grow(struct stripe *stripe) {
  struct wide_record **old = stripe->chains;
  const size_t old_count = stripe->chain_count, size = old_count * sizeof(void *);
  struct wide_record **grown = mp_map(GROWTH * size, "memprof wide table", 0);
  if (!grown)
    return;
  stripe->chains = grown;
  stripe->chain_count *= GROWTH;
  for (size_t index = 0; index < old_count; index++)
    for (struct wide_record *record = old[index], *next; record; record = next)
      next = record->next, link_record(stripe, record);
  if (old_count > FIRST_CHAINS)
    mp_unmap(old, size);
}

static void count_in_bucket(struct stripe *stripe, uintptr_t address, int change) {
  const size_t bucket = mp_wide_bucket(address);
  stripe->count += (size_t)change;
  if (bucket_sizes[bucket] != UINT8_MAX)
    bucket_sizes[bucket] = (uint8_t)(bucket_sizes[bucket] + change);
  if (mp_wide_table_may_hold(address) != (bucket_sizes[bucket] > 0))
    MP_FETCH_XOR(mp_wide_filter[bucket / 64], (uint64_t)1 << bucket % 64);
}

static struct wide_record *new_record(struct mp_arena *arena) {
  struct wide_record *record = (struct wide_record *)mp_lock_free_pop(&spares);
  if (record || !(record = mp_arena_take(arena, sizeof *record, _Alignof(struct wide_record))))
    return record;
  record->older = MP_LOAD(newest);
  while (!MP_COMPARE_EXCHANGE(newest, record->older, record)) {
  }
  return record;
}

bool mp_wide_table_insert(struct mp_arena *arena, uintptr_t address,
                          const struct mp_live_block *block) {
  struct wide_record *record = holding_stripe ? NULL : new_record(arena);
  if (!record)
    return false;
  struct mp_live_block unpublished = *block;
  unpublished.key = 0;
  record->address = address;
  record->block = unpublished;
  MP_RELEASE(record->block.key, block->key);

  struct stripe *stripe = lock_stripe(address);
  if (stripe->count >= 2 * stripe->chain_count)
    grow(stripe);
  link_record(stripe, record);
  count_in_bucket(stripe, address, 1);
  unlock_stripe(stripe);
  return true;
}

bool mp_wide_table_take(uintptr_t address, struct mp_live_block *block) {
  struct stripe *stripe = mp_wide_table_may_hold(address) ? lock_stripe(address) : NULL;
  if (!stripe)
    return false;
  struct wide_record **link = chain_of(stripe, address), *found;
  while ((found = *link) && found->address != address)
    link = &found->next;
  if (found) {
    *link = found->next;
    count_in_bucket(stripe, address, -1);
  }
  unlock_stripe(stripe);
  if (!found)
    return false;
  *block = found->block;
  MP_STORE(found->block.key, 0);
  mp_lock_free_push(&spares, &found->spare_link);
  return true;
}

struct mp_live_block *mp_wide_table_around(uintptr_t address) {
  struct wide_record *record = MP_ACQUIRE(newest);
  while (record &&
         !(MP_ACQUIRE(record->block.key) && address - record->address < record->block.size))
    record = record->older;
  return record ? &record->block : NULL;
}

void mp_wide_table_for_each(mp_block_visitor *visit, void *context) {
  for (const struct wide_record *record = MP_ACQUIRE(newest); record; record = record->older) {
    const uint64_t key = MP_ACQUIRE(record->block.key);
    struct mp_live_block block = record->block;
    block.key = key;
    if (key)
      visit(context, &block);
  }
}

void mp_wide_table_after_fork(void) {
  bool was_changing = false;
  for (size_t number = 0; newest && number < STRIPES; number++)
    was_changing |= mp_lock_is_held(&stripes[number].lock);
  if (!was_changing || holding_stripe)
    return;
  // The filter may then say "perhaps" of more than before.
  mp_fill(first_chains, 0, sizeof first_chains);
  mp_fill(stripes, 0, sizeof stripes);
  newest = NULL;
  spares = (struct mp_lock_free_stack){0};
}
