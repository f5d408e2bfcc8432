#include "recorder/guests.h"

#include "common/bytes.h"

enum { LEAST_SEATS = 64, SEATS_FOR_ALL = 16384 };

void mp_guests_reset(struct mp_guests *guests, size_t rank) {
  if (guests->set_mask) // Fresh memory stays untouched.
    mp_fill(guests, 0,
            offsetof(struct mp_guests, seats) +
                sizeof *guests->seats * MP_GUEST_WAYS * (guests->set_mask + 1));
  size_t seats = (size_t)SEATS_FOR_ALL / 2 >> mp_log2(rank + 1);
  guests->set_mask =
      (uint32_t)(mp_min(mp_max(seats, LEAST_SEATS), MP_GUEST_CAPACITY) / MP_GUEST_WAYS - 1);
}

static struct mp_guest *guest_at(const struct mp_row_maker *maker, mp_ref ref) {
  return mp_ledger_at(&maker->ledger->view, ref);
}

static mp_ref make_guest(struct mp_row_maker *maker) {
  return mp_ledger_take(maker->ledger, &maker->stock,
                        MP_WITH_TALLY(struct mp_guest, &maker->ledger->view), sizeof(uint64_t));
}

// Others may add to the front meanwhile, but nobody else takes one out.
static void unlink_guest(const struct mp_row_maker *maker, struct mp_annex *annex,
                         struct mp_seat seat) {
  struct mp_guest *guest = guest_at(maker, seat.guest);
  mp_ref front = seat.guest, previous = 0;
  MP_STORE(guest->row, 0);
  if (!MP_COMPARE_EXCHANGE(annex->guests, front, guest->next)) {
    previous = MP_LOAD(guest->previous);
    if (!previous || MP_ACQUIRE(guest_at(maker, previous)->row) != seat.row ||
        MP_LOAD(guest_at(maker, previous)->next) != seat.guest)
      for (previous = front; previous && MP_ACQUIRE(guest_at(maker, previous)->next) != seat.guest;)
        previous = MP_ACQUIRE(guest_at(maker, previous)->next);
    if (previous)
      MP_RELEASE(guest_at(maker, previous)->next, guest->next);
  }
  if (guest->next)
    MP_STORE(guest_at(maker, guest->next)->previous, previous);
}

// A reader that has seen any later store then sees this one, through its own fence.
static void raise_version(struct mp_annex *annex) {
  MP_RELEASE(annex->version, annex->version + 1);
  MP_RELEASE_FENCE();
}

// Returns false if another thread is doing the same for that row, and when out of memory.
static bool depart(struct mp_guests *guests, struct mp_row_maker *maker, struct mp_seat seat) {
  const struct mp_ledger_view *view = &maker->ledger->view;
  struct mp_annex *annex = mp_annex_of(maker->ledger, &maker->stock, mp_ledger_at(view, seat.row));
  if (!annex || !(guests->spare = guests->spare ?: make_guest(maker)) ||
      MP_EXCHANGE(annex->is_locked, true))
    return false;
  const mp_ref old = annex->departed;
  struct mp_guest *sum = guest_at(maker, guests->spare);
  mp_move(&sum->tally, &guest_at(maker, old ?: seat.guest)->tally, mp_tally_size(view->counting));
  if (old)
    mp_tally_merge(&sum->tally, &guest_at(maker, seat.guest)->tally,
                   MP_LOAD(view->header->malloc.level.peak), view->counting);
  sum->absorbed = seat.guest;
  MP_RELEASE(annex->departed, guests->spare);
  raise_version(annex);
  unlink_guest(maker, annex, seat);
  MP_RELEASE(sum->absorbed, 0);
  raise_version(annex);
  MP_RELEASE(annex->is_locked, false);
  guests->spare = old;
  return true;
}

// Where none can depart, one stays on its list for good.
static struct mp_seat *free_seat(struct mp_guests *guests, struct mp_row_maker *maker,
                                 struct mp_seat *set) {
  struct mp_seat *seat = NULL;
  for (size_t way = 0; way < MP_GUEST_WAYS; way++)
    if (!set[way].row)
      return &set[way];
  bool has_departed = false;
  for (size_t tries = 0; tries < MP_GUEST_WAYS && !has_departed; tries++) {
    seat = &set[guests->departures++ % MP_GUEST_WAYS];
    has_departed = depart(guests, maker, *seat);
  }
  mp_shortcut_for(guests, maker->ledger->first_key + seat->row)->key = 0;
  *seat = (struct mp_seat){0, has_departed ? seat->guest : 0};
  return seat;
}

MP_NOINLINE static struct mp_tally *tally_as_guest(struct mp_guests *guests,
                                                   struct mp_row_maker *maker, mp_ref row) {
  struct mp_seat *set =
      &guests->seats[(row * MP_HASH_MULTIPLIER >> 40 & guests->set_mask) * MP_GUEST_WAYS];
  for (size_t way = 0; way < MP_GUEST_WAYS; way++)
    if (set[way].row == row)
      return &guest_at(maker, set[way].guest)->tally;
  struct mp_annex *annex =
      mp_annex_of(maker->ledger, &maker->stock, mp_ledger_at(&maker->ledger->view, row));
  struct mp_seat *seat = annex ? free_seat(guests, maker, set) : NULL;
  if (!seat || !(seat->guest = seat->guest ?: make_guest(maker)))
    return NULL;
  struct mp_guest *guest = guest_at(maker, seat->guest);
  mp_tally_clear(&guest->tally, maker->ledger->view.counting);
  mp_ledger_push(&annex->guests, &guest->next, seat->guest);
  MP_RELEASE(guest->row, seat->row = row);
  const mp_ref next = MP_LOAD(guest->next);
  if (next)
    MP_STORE(guest_at(maker, next)->previous, seat->guest);
  return &guest->tally;
}

struct mp_tally *mp_tally_for_slow(struct mp_guests *guests, struct mp_row_maker *maker,
                                   uint64_t key) {
  if (MP_UNLIKELY(key <= maker->ledger->first_key))
    return NULL;
  const mp_ref ref = (mp_ref)(key - maker->ledger->first_key);
  struct mp_row *row = mp_ledger_at(&maker->ledger->view, ref);
  for (size_t offset = MP_CACHE_LINE; offset < sizeof *row; offset += MP_CACHE_LINE)
    __builtin_prefetch((const char *)row + offset);
  struct mp_tally *tally =
      MP_LIKELY(row->owner == maker->sheet) ? &row->tally : tally_as_guest(guests, maker, ref);
  if (MP_LIKELY(tally))
    *mp_shortcut_for(guests, key) = (struct mp_shortcut){key, tally};
  return tally;
}
