#include "blocks/wide_table.h"

#include "common/bytes.h"
#include "common/lock.h"
#include "common/pool.h"

enum { STRIPES = 256, HEAD_BITS = 14 };

struct wide_record {
  struct mp_pool_link spare_link;
  struct wide_record *next;  // In its chain.
  struct wide_record *older; // Of all that were ever made.
  uintptr_t address;
  struct mp_live_block block;
};

uint64_t mp_wide_filter[(1 << MP_WIDE_BUCKET_BITS) / 64];

// Buckets share chains, which keeps the heads small. A chain has one stripe.
static struct wide_record *chains[1 << HEAD_BITS];
static struct mp_lock stripes[STRIPES];
static struct wide_record *newest;
static struct mp_pool spares;
static MP_THREAD_LOCAL bool holding_stripe;

static size_t chain_of(uintptr_t address) {
  return mp_wide_bucket(address) * MP_HASH_MULTIPLIER >> (64 - HEAD_BITS);
}

static struct wide_record **lock_chain(uintptr_t address) {
  if (holding_stripe)
    return NULL;
  holding_stripe = true;
  mp_lock_acquire(&stripes[chain_of(address) % STRIPES]);
  return &chains[chain_of(address)];
}

static void unlock_chain(uintptr_t address) {
  mp_lock_release(&stripes[chain_of(address) % STRIPES]);
  holding_stripe = false;
}

// The caller holds the chain's stripe.
static void set_filter(uintptr_t address, bool is_held) {
  size_t bucket = mp_wide_bucket(address);
  if (mp_wide_table_may_hold(address) != is_held)
    MP_FETCH_XOR(mp_wide_filter[bucket / 64], (uint64_t)1 << bucket % 64);
}

static struct wide_record *new_record(struct mp_arena *arena) {
  struct wide_record *record = (struct wide_record *)mp_pool_take(&spares);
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
  unpublished.site = NULL;
  record->address = address;
  record->block = unpublished;
  MP_RELEASE(record->block.site, block->site);

  struct wide_record **chain = lock_chain(address);
  record->next = *chain;
  *chain = record;
  set_filter(address, true);
  unlock_chain(address);
  return true;
}

bool mp_wide_table_take(uintptr_t address, struct mp_live_block *block) {
  struct wide_record **link = mp_wide_table_may_hold(address) ? lock_chain(address) : NULL;
  if (!link)
    return false;
  struct wide_record *found = NULL;
  bool bucket_has_others = false;
  while (*link) {
    if ((*link)->address == address && !found) {
      found = *link;
      *link = found->next;
    } else {
      bucket_has_others |= mp_wide_bucket((*link)->address) == mp_wide_bucket(address);
      link = &(*link)->next;
    }
  }
  set_filter(address, bucket_has_others);
  unlock_chain(address);
  if (!found)
    return false;
  *block = found->block;
  MP_STORE(found->block.site, NULL);
  mp_pool_put(&spares, &found->spare_link);
  return true;
}

void mp_wide_table_for_each(mp_block_visitor *visit, void *context) {
  for (const struct wide_record *record = MP_ACQUIRE(newest); record; record = record->older) {
    struct mp_site *site = MP_ACQUIRE(record->block.site);
    struct mp_live_block block = record->block;
    block.site = site;
    if (site)
      visit(context, &block);
  }
}

void mp_wide_table_after_fork(void) {
  if (!newest || holding_stripe)
    return;
  mp_fill(chains, 0, sizeof chains); // The filter corrects itself as blocks are freed.
  mp_fill(stripes, 0, sizeof stripes);
  newest = NULL;
  spares = (struct mp_pool){0};
}
