#include "recorder/shards.h"

#include "base/bytes.h"
#include "recorder/size_histograms.h"

// Each time the number of thread states doubles, new ones get half as many slots, down to
// LEAST_SLOTS.
enum { LEAST_SLOTS = 64, SLOTS_FOR_ALL = 16384 };

void mp_shards_reset(struct mp_shards *shards, size_t rank) {
  if (shards->set_mask) // Fresh memory stays untouched.
    mp_fill(shards, 0,
            offsetof(struct mp_shards, slots) +
                sizeof *shards->slots * MP_SHARD_ASSOCIATIVITY * (shards->set_mask + 1));
  size_t slots = (size_t)SLOTS_FOR_ALL / 2 >> mp_log2(rank + 1);
  shards->set_mask =
      (uint32_t)(mp_min(mp_max(slots, LEAST_SLOTS), MP_SHARD_CAPACITY) / MP_SHARD_ASSOCIATIVITY -
                 1);
}

static struct mp_shard *shard_at(const struct mp_entry_maker *maker, mp_ref ref) {
  return mp_ledger_at(&maker->ledger->view, ref);
}

static mp_ref make_shard(struct mp_entry_maker *maker) {
  mp_expect_size_rows(maker, 1);
  return mp_ledger_take(maker->ledger, &maker->buffer,
                        MP_WITH_TALLY(struct mp_shard, &maker->ledger->view), sizeof(uint64_t));
}

// Other threads may push on the list meanwhile, but only the holder of `is_locked` removes shards.
static void unlink_shard(const struct mp_entry_maker *maker, struct mp_extras *extras,
                         struct mp_shard_slot slot) {
  struct mp_shard *shard = shard_at(maker, slot.shard);
  mp_ref front = slot.shard, previous = 0;
  MP_STORE(shard->entry, 0);
  if (!MP_COMPARE_EXCHANGE(extras->shards, front, shard->next)) {
    previous = MP_LOAD(shard->previous);
    if (!previous || MP_ACQUIRE(shard_at(maker, previous)->entry) != slot.entry ||
        MP_LOAD(shard_at(maker, previous)->next) != slot.shard)
      for (previous = front; previous && MP_ACQUIRE(shard_at(maker, previous)->next) != slot.shard;)
        previous = MP_ACQUIRE(shard_at(maker, previous)->next);
    if (previous)
      MP_RELEASE(shard_at(maker, previous)->next, shard->next);
  }
  if (shard->next)
    MP_STORE(shard_at(maker, shard->next)->previous, previous);
}

// A reader that sees any later store also sees the new version, through its own acquire fence.
static void raise_version(struct mp_extras *extras) {
  MP_RELEASE(extras->version, extras->version + 1);
  MP_RELEASE_FENCE();
}

// Returns false if another thread is evicting a shard of the same entry, and when out of memory.
static bool evict(struct mp_shards *shards, struct mp_entry_maker *maker,
                  struct mp_shard_slot slot) {
  const struct mp_ledger_view *view = &maker->ledger->view;
  struct mp_extras *extras =
      mp_extras_of(maker->ledger, &maker->buffer, mp_ledger_at(view, slot.entry));
  if (!extras || !(shards->spare = shards->spare ?: make_shard(maker)) ||
      MP_EXCHANGE(extras->is_locked, true))
    return false;
  const mp_ref old = extras->departed;
  struct mp_shard *sum = shard_at(maker, shards->spare);
  mp_move(&sum->tally, &shard_at(maker, old ?: slot.shard)->tally, mp_tally_size(view->counting));
  const struct mp_tally *evicted = &shard_at(maker, slot.shard)->tally;
  if (old) {
    sum->tally.sizes = mp_sizes_of_both(maker, &sum->tally, evicted);
    mp_tally_merge(&sum->tally, evicted, MP_LOAD(view->header->malloc.peak_tracker.peak),
                   view->counting);
  }
  sum->absorbed = slot.shard;
  MP_RELEASE(extras->departed, shards->spare);
  raise_version(extras);
  unlink_shard(maker, extras, slot);
  MP_RELEASE(sum->absorbed, 0);
  raise_version(extras);
  MP_RELEASE(extras->is_locked, false);
  shards->spare = old;
  if (old) { // Otherwise the sum has taken over the evicted shard's histogram.
    mp_sizes_recycle(maker, shard_at(maker, old)->tally.sizes);
    mp_sizes_recycle(maker, evicted->sizes);
  }
  return true;
}

// Returns an empty slot of the set. If no shard can be evicted, one is abandoned on its entry's
// list.
static struct mp_shard_slot *free_slot(struct mp_shards *shards, struct mp_entry_maker *maker,
                                       struct mp_shard_slot *set) {
  struct mp_shard_slot *slot = NULL;
  for (size_t way = 0; way < MP_SHARD_ASSOCIATIVITY; way++)
    if (!set[way].entry)
      return &set[way];
  bool has_evicted = false;
  for (size_t tries = 0; tries < MP_SHARD_ASSOCIATIVITY && !has_evicted; tries++) {
    slot = &set[shards->evictions++ % MP_SHARD_ASSOCIATIVITY];
    has_evicted = evict(shards, maker, *slot);
  }
  mp_shortcut_for(shards, maker->ledger->first_key + slot->entry)->key = 0;
  *slot = (struct mp_shard_slot){0, has_evicted ? slot->shard : 0};
  return slot;
}

MP_NOINLINE static struct mp_tally *tally_as_shard(struct mp_shards *shards,
                                                   struct mp_entry_maker *maker, mp_ref entry) {
  struct mp_shard_slot *set =
      &shards
           ->slots[(entry * MP_HASH_MULTIPLIER >> 40 & shards->set_mask) * MP_SHARD_ASSOCIATIVITY];
  for (size_t way = 0; way < MP_SHARD_ASSOCIATIVITY; way++)
    if (set[way].entry == entry)
      return &shard_at(maker, set[way].shard)->tally;
  struct mp_extras *extras =
      mp_extras_of(maker->ledger, &maker->buffer, mp_ledger_at(&maker->ledger->view, entry));
  struct mp_shard_slot *slot = extras ? free_slot(shards, maker, set) : NULL;
  if (!slot || !(slot->shard = slot->shard ?: make_shard(maker)))
    return NULL;
  struct mp_shard *shard = shard_at(maker, slot->shard);
  mp_tally_clear(&shard->tally, maker->ledger->view.counting);
  mp_ledger_push(&extras->shards, &shard->next, slot->shard);
  MP_RELEASE(shard->entry, slot->entry = entry);
  const mp_ref next = MP_LOAD(shard->next);
  if (next)
    MP_STORE(shard_at(maker, next)->previous, slot->shard);
  return &shard->tally;
}

struct mp_tally *mp_tally_for_slow(struct mp_shards *shards, struct mp_entry_maker *maker,
                                   uint64_t key) {
  if (MP_UNLIKELY(key <= maker->ledger->first_key))
    return NULL;
  const mp_ref ref = (mp_ref)(key - maker->ledger->first_key);
  struct mp_stack_entry *entry = mp_ledger_at(&maker->ledger->view, ref);
  for (size_t offset = MP_CACHE_LINE; offset < sizeof *entry; offset += MP_CACHE_LINE)
    __builtin_prefetch((const char *)entry + offset);
  struct mp_tally *tally =
      MP_LIKELY(entry->owner == maker->totals) ? &entry->tally : tally_as_shard(shards, maker, ref);
  if (MP_LIKELY(tally))
    *mp_shortcut_for(shards, key) = (struct mp_shortcut){key, tally};
  return tally;
}
