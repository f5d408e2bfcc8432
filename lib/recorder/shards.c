#include "recorder/shards.h"

#include "base/bytes.h"

enum { LEAST_SEATS = 64, SEATS_FOR_ALL = 16384 };

void mp_shards_reset(struct mp_shards *shards, size_t rank) {
  if (shards->set_mask) // Fresh memory stays untouched.
    mp_fill(shards, 0,
            offsetof(struct mp_shards, seats) +
                sizeof *shards->seats * MP_SHARD_ASSOCIATIVITY * (shards->set_mask + 1));
  size_t seats = (size_t)SEATS_FOR_ALL / 2 >> mp_log2(rank + 1);
  shards->set_mask =
      (uint32_t)(mp_min(mp_max(seats, LEAST_SEATS), MP_SHARD_CAPACITY) / MP_SHARD_ASSOCIATIVITY -
                 1);
}

static struct mp_shard *shard_at(const struct mp_entry_maker *maker, mp_ref ref) {
  return mp_ledger_at(&maker->ledger->view, ref);
}

static mp_ref make_shard(struct mp_entry_maker *maker) {
  return mp_ledger_take(maker->ledger, &maker->stock,
                        MP_WITH_TALLY(struct mp_shard, &maker->ledger->view), sizeof(uint64_t));
}

// Others may add to the front meanwhile, but nobody else takes one out.
static void unlink_shard(const struct mp_entry_maker *maker, struct mp_extras *extras,
                         struct mp_seat seat) {
  struct mp_shard *shard = shard_at(maker, seat.shard);
  mp_ref front = seat.shard, previous = 0;
  MP_STORE(shard->entry, 0);
  if (!MP_COMPARE_EXCHANGE(extras->shards, front, shard->next)) {
    previous = MP_LOAD(shard->previous);
    if (!previous || MP_ACQUIRE(shard_at(maker, previous)->entry) != seat.entry ||
        MP_LOAD(shard_at(maker, previous)->next) != seat.shard)
      for (previous = front; previous && MP_ACQUIRE(shard_at(maker, previous)->next) != seat.shard;)
        previous = MP_ACQUIRE(shard_at(maker, previous)->next);
    if (previous)
      MP_RELEASE(shard_at(maker, previous)->next, shard->next);
  }
  if (shard->next)
    MP_STORE(shard_at(maker, shard->next)->previous, previous);
}

// A reader that has seen any later store then sees this one, through its own fence.
static void raise_version(struct mp_extras *extras) {
  MP_RELEASE(extras->version, extras->version + 1);
  MP_RELEASE_FENCE();
}

// Returns false if another thread is doing the same for that row, and when out of memory.
static bool depart(struct mp_shards *shards, struct mp_entry_maker *maker, struct mp_seat seat) {
  const struct mp_ledger_view *view = &maker->ledger->view;
  struct mp_extras *extras =
      mp_extras_of(maker->ledger, &maker->stock, mp_ledger_at(view, seat.entry));
  if (!extras || !(shards->spare = shards->spare ?: make_shard(maker)) ||
      MP_EXCHANGE(extras->is_locked, true))
    return false;
  const mp_ref old = extras->departed;
  struct mp_shard *sum = shard_at(maker, shards->spare);
  mp_move(&sum->tally, &shard_at(maker, old ?: seat.shard)->tally, mp_tally_size(view->counting));
  if (old)
    mp_tally_merge(&sum->tally, &shard_at(maker, seat.shard)->tally,
                   MP_LOAD(view->header->malloc.peak_tracker.peak), view->counting);
  sum->absorbed = seat.shard;
  MP_RELEASE(extras->departed, shards->spare);
  raise_version(extras);
  unlink_shard(maker, extras, seat);
  MP_RELEASE(sum->absorbed, 0);
  raise_version(extras);
  MP_RELEASE(extras->is_locked, false);
  shards->spare = old;
  return true;
}

// Where none can depart, one stays on its list for good.
static struct mp_seat *free_seat(struct mp_shards *shards, struct mp_entry_maker *maker,
                                 struct mp_seat *set) {
  struct mp_seat *seat = NULL;
  for (size_t way = 0; way < MP_SHARD_ASSOCIATIVITY; way++)
    if (!set[way].entry)
      return &set[way];
  bool has_departed = false;
  for (size_t tries = 0; tries < MP_SHARD_ASSOCIATIVITY && !has_departed; tries++) {
    seat = &set[shards->departures++ % MP_SHARD_ASSOCIATIVITY];
    has_departed = depart(shards, maker, *seat);
  }
  mp_shortcut_for(shards, maker->ledger->first_key + seat->entry)->key = 0;
  *seat = (struct mp_seat){0, has_departed ? seat->shard : 0};
  return seat;
}

MP_NOINLINE static struct mp_tally *tally_as_shard(struct mp_shards *shards,
                                                   struct mp_entry_maker *maker, mp_ref entry) {
  struct mp_seat *set =
      &shards
           ->seats[(entry * MP_HASH_MULTIPLIER >> 40 & shards->set_mask) * MP_SHARD_ASSOCIATIVITY];
  for (size_t way = 0; way < MP_SHARD_ASSOCIATIVITY; way++)
    if (set[way].entry == entry)
      return &shard_at(maker, set[way].shard)->tally;
  struct mp_extras *extras =
      mp_extras_of(maker->ledger, &maker->stock, mp_ledger_at(&maker->ledger->view, entry));
  struct mp_seat *seat = extras ? free_seat(shards, maker, set) : NULL;
  if (!seat || !(seat->shard = seat->shard ?: make_shard(maker)))
    return NULL;
  struct mp_shard *shard = shard_at(maker, seat->shard);
  mp_tally_clear(&shard->tally, maker->ledger->view.counting);
  mp_ledger_push(&extras->shards, &shard->next, seat->shard);
  MP_RELEASE(shard->entry, seat->entry = entry);
  const mp_ref next = MP_LOAD(shard->next);
  if (next)
    MP_STORE(shard_at(maker, next)->previous, seat->shard);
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
