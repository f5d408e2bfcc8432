#include "recorder/own_mappings.h"

#include "recorder/thread.h"

// In place of a page's reference while one thread allocates the page. It lies beyond the ledger.
#define BEING_MADE UINT32_MAX

// Copies one slot. The page's maker may race with the slot's owner, so each repeats the copy until
// the slot has not changed meanwhile. The increments of the version order their accesses.
static void copy_slot(struct mp_ledger *ledger, mp_ref page, size_t slot) {
  struct mp_range *copy =
      (struct mp_range *)mp_ledger_at(&ledger->view, page) + slot % MP_OWN_PAGE_SLOTS;
  for (struct mp_range range = mp_map_listed(slot), copied;; range = copied) {
    MP_STORE(copy->size, 0);
    MP_RELEASE(copy->start, range.start);
    MP_RELEASE(copy->size, range.size);
    MP_FETCH_ADD(ledger->view.header->own_mappings.version, 1);
    copied = mp_map_listed(slot);
    if (copied.start == range.start && copied.size == range.size)
      return;
  }
}

// Allocates the page for the slots from `first`, and fills it. Allocating may map memory, and so
// change slots of this same page. If it fails, the next change tries again.
static void make_page(struct mp_ledger *ledger, mp_ref *place, size_t first) {
  struct mp_ledger_header *header = ledger->view.header;
  const mp_ref page = mp_ledger_take(ledger, &(struct mp_ledger_buffer){0, 0},
                                     MP_OWN_PAGE_SLOTS * sizeof(struct mp_range), sizeof(uint64_t));
  MP_FETCH_ADD(header->resident.extent_count, page ? MP_OWN_PAGE_SLOTS : 0);
  MP_RELEASE(*place, page);
  MP_FETCH_ADD(header->own_mappings.version, 1);
  for (size_t slot = first; page && slot < mp_min(first + MP_OWN_PAGE_SLOTS, mp_map_slot_count());
       slot++)
    copy_slot(ledger, page, slot);
}

// Brings the ledger's copy of one slot up to date.
static void mirror_slot(size_t slot) {
  struct mp_ledger *ledger = MP_ACQUIRE(mp_wiped.mirroring_ledger);
  if (!ledger)
    return;
  struct mp_own_mappings *own = &ledger->view.header->own_mappings;
  mp_ref *place = &own->pages[slot / MP_OWN_PAGE_SLOTS];
  MP_FETCH_ADD(own->version, 1); // Either the page's maker sees the slot, or we see the page.
  mp_ref page = MP_ACQUIRE(*place);
  while (!page && !MP_COMPARE_EXCHANGE(*place, page, BEING_MADE)) {
  }
  if (!page)
    make_page(ledger, place, mp_round_down(slot, MP_OWN_PAGE_SLOTS));
  else if (page != BEING_MADE)
    copy_slot(ledger, page, slot);
}

void mp_own_mappings_mirror(struct mp_ledger *ledger) {
  MP_RELEASE(mp_wiped.mirroring_ledger, ledger);
  mp_map_observe(mirror_slot);
  for (size_t slot = 0; slot < mp_map_slot_count(); slot += MP_OWN_PAGE_SLOTS)
    mirror_slot(slot);
}
