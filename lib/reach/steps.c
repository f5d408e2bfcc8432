#include "reach/steps.h"

enum { FIRST_PLACES = 1024 };

// It holds the step's number, or 0 if there is none.
static uint32_t *place_of(const struct mp_steps *steps, uint32_t parent, uint32_t label) {
  uint32_t *places = steps->places.items;
  for (size_t at = mp_hash_word(0, (uint64_t)parent << 32 | label) >> 16;; at++) {
    uint32_t *place = &places[at & (steps->places.count - 1)];
    const struct mp_step *step = mp_step_at(steps, *place);
    if (!*place || (step->parent == parent && step->label == label))
      return place;
  }
}

static bool grow(struct mp_steps *steps) {
  const size_t count = mp_max(2 * steps->places.count, FIRST_PLACES);
  mp_list_drop(&steps->places);
  if (!mp_list_add(&steps->places, count, sizeof(uint32_t)) ||
      (!steps->list.count && !mp_list_add(&steps->list, 1, sizeof(struct mp_step))))
    return steps->list.has_failed = true, false;
  for (uint32_t number = 1; number < steps->list.count; number++)
    *place_of(steps, mp_step_at(steps, number)->parent, mp_step_at(steps, number)->label) = number;
  return true;
}

uint32_t mp_steps_find(struct mp_steps *steps, uint32_t parent, uint32_t label) {
  if (steps->list.has_failed || (2 * steps->list.count >= steps->places.count && !grow(steps)))
    return 0;
  uint32_t *place = place_of(steps, parent, label);
  if (!*place) {
    MP_LIST_APPEND(&steps->list, struct mp_step, .parent = parent, .label = label);
    *place = steps->list.has_failed ? 0 : (uint32_t)steps->list.count - 1;
  }
  return *place;
}

// Follows `link` to its piece, which is made if need be. NULL when out of memory.
static struct mp_retainer_piece *piece_at(struct mp_ledger *ledger, mp_ref *link) {
  *link = *link
              ?: mp_ledger_take(ledger, &ledger->live_scan_buffer, sizeof(struct mp_retainer_piece),
                                sizeof(uint64_t));
  return *link ? mp_ledger_at(&ledger->view, *link) : NULL;
}

bool mp_steps_publish(struct mp_steps *steps, struct mp_ledger *ledger, mp_step_describer *describe,
                      void *context) {
  struct mp_ledger_header *header = ledger->view.header;
  struct mp_step *list = steps->list.items;
  for (size_t number = 0; number < steps->list.count; number++)
    list[number].own[0] = list[number].blocks != 0;
  for (size_t number = steps->list.count; number-- > 1;)
    list[list[number].parent].own[0] |= list[number].own[0];

  struct mp_retainer_piece *piece = NULL;
  uint32_t count = header->retainer_count, passed = 0;
  for (size_t number = 1; number < steps->list.count; number++) {
    struct mp_step *step = &list[number];
    if (!step->own[0])
      continue;
    for (; passed <= count; passed += MP_PIECE_RETAINERS)
      if (!(piece = piece_at(ledger, piece ? &piece->next : &header->first_retainers)))
        return false;
    struct memprof_holder retainer = {.parent = step->parent ? list[step->parent].own[0] : 0,
                                      .bytes = step->bytes,
                                      .blocks = step->blocks};
    describe(context, step, &retainer);
    if (piece)
      piece->retainers[count % MP_PIECE_RETAINERS] = retainer;
    step->own[0] = ++count;
  }
  MP_RELEASE(header->retainer_count, count);
  return !steps->list.has_failed;
}

void mp_steps_drop(struct mp_steps *steps) {
  mp_list_drop(&steps->list);
  mp_list_drop(&steps->places);
}
