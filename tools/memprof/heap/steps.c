#include "heap/steps.h"

enum { FIRST_PLACES = 1024 };

// Returns the step's place in the hash table, which has its number, or 0 if there is no such step.
static uint32_t *place_of(const struct steps *steps, uint32_t parent, uint32_t label) {
  uint32_t *places = steps->places.items;
  for (size_t at = mp_hash_word(0, (uint64_t)parent << 32 | label) >> 16;; at++) {
    uint32_t *place = &places[at & (steps->places.count - 1)];
    const struct step *step = step_at(steps, *place);
    if (!*place || (step->parent == parent && step->label == label))
      return place;
  }
}

// Doubles the hash table.
static bool grow(struct steps *steps) {
  const size_t count = mp_max(2 * steps->places.count, FIRST_PLACES);
  spill_drop(&steps->places);
  if (!spill_add(&steps->places, count, sizeof(uint32_t)) ||
      (!steps->list.count && !spill_add(&steps->list, 1, sizeof(struct step))))
    return false;
  for (uint32_t number = 1; number < steps->list.count; number++)
    *place_of(steps, step_at(steps, number)->parent, step_at(steps, number)->label) = number;
  return true;
}

uint32_t steps_find(struct steps *steps, uint32_t parent, uint32_t label) {
  const struct spill_space *space = steps->list.space;
  if (space->has_failed || (2 * steps->list.count >= steps->places.count && !grow(steps)))
    return 0;
  uint32_t *place = place_of(steps, parent, label);
  if (!*place) {
    SPILL_APPEND(&steps->list, struct step, .parent = parent, .label = label);
    *place = space->has_failed ? 0 : (uint32_t)steps->list.count - 1;
  }
  return *place;
}

// A step's first own word says at first whether it gets a row, and then has the row's number.
bool steps_publish(struct steps *steps, struct spill_array *rows, step_describer *describe,
                   void *context) {
  struct step *list = steps->list.items;
  size_t count = rows->count;
  for (size_t number = 0; number < steps->list.count; number++)
    list[number].own[0] = list[number].blocks != 0;
  for (size_t number = steps->list.count; number-- > 1;) {
    list[list[number].parent].own[0] |= list[number].own[0];
    count += list[number].own[0];
  }
  if (rows->space->has_failed || !spill_reserve(rows, count * sizeof(struct mp_scan_row)))
    return false;
  for (size_t number = 1; number < steps->list.count; number++) {
    struct step *step = &list[number];
    struct mp_scan_row *row = step->own[0] ? spill_add(rows, 1, sizeof *row) : NULL;
    if (!row)
      continue;
    row->retainer = (struct memprof_holder){.parent = step->parent ? list[step->parent].own[0] : 0,
                                            .bytes = step->bytes,
                                            .blocks = step->blocks};
    describe(context, step, row);
    step->own[0] = (uint32_t)rows->count;
  }
  return true;
}

void steps_drop(struct steps *steps) {
  spill_drop(&steps->list);
  spill_drop(&steps->places);
}
