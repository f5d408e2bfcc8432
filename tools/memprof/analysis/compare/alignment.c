#include "analysis/compare/alignment.h"

#include <stdbool.h>

// Alignment takes quadratic time, so a group is aligned in pieces of this many places from each
// side.
enum { PIECE = 256 };

#define COMPARE(field) ((first->field > second->field) - (first->field < second->field))

static int compare_places(const void *left, const void *right) {
  const struct place *first = left, *second = right;
  return COMPARE(group) ?: COMPARE(side) ?: COMPARE(position) ?: COMPARE(identity);
}

static void join(struct place *before, struct place *after) {
  before->partner = after;
  after->partner = before;
}

// The score for matching two places, or 0 if they cannot match. One pair with similar block sizes
// scores more than two pairs without.
static unsigned likeness(const struct place *before, const struct place *after) {
  if (before->partner || after->partner || (before->build && before->build == after->build))
    return 0;
  uint64_t old_size = before->bytes / MAX(before->allocations, 1),
           size = after->bytes / MAX(after->allocations, 1);
  return 2 + (before->distance == after->distance) + are_near(old_size, size) * 5 +
         (old_size == size) * 3 + are_near(before->bytes, after->bytes) * 2;
}

static void join_in_order(struct place *before, size_t old_count, struct place *after,
                          size_t count) {
  static uint16_t best[PIECE + 1][PIECE + 1]; // The best score from these two places on.
  for (size_t old = old_count + 1; old--;)
    for (size_t new = count + 1; new--;)
      best[old][new] =
          old == old_count || new == count
              ? 0
              : (uint16_t)MAX(best[old + 1][new + 1] + likeness(before + old, after + new),
                              MAX(best[old + 1][new], best[old][new + 1]));
  for (size_t old = 0, new = 0; old < old_count && new < count;) {
    unsigned score = likeness(before + old, after + new);
    if (score && best[old][new] == best[old + 1][new + 1] + score)
      join(&before[old++], &after[new++]);
    else if (best[old][new] == best[old + 1][new])
      old++;
    else
      new++;
  }
  for (size_t old = 0; old < old_count; old++) // Match the places that were reordered.
    for (size_t new = 0; new < count; new++)
      if (likeness(before + old, after + new) && before[old].bytes == after[new].bytes &&
          before[old].allocations == after[new].allocations)
        join(&before[old], &after[new]);
}

static void join_identical(struct place *before, struct place *after, const struct place *end) {
  for (const struct place *before_end = after; before < before_end && after < end;) {
    const struct place *first = before, *second = after;
    int order = COMPARE(position) ?: COMPARE(identity);
    if (!order && before->build && before->build == after->build)
      join(before, after);
    before += order <= 0;
    after += order >= 0;
  }
}

void align_places(GArray *places) {
  g_array_sort(places, compare_places);
  struct place *const all = (struct place *)places->data;
  for (size_t first = 0, end = 0, middle; first < places->len; first = end) {
    for (middle = first; end < places->len && all[end].group == all[first].group; end++)
      middle += !all[end].side;
    join_identical(all + first, all + middle, all + end);
    for (size_t old = first, new = middle; old < middle && new < end; old += PIECE, new += PIECE)
      join_in_order(all + old, MIN(middle - old, PIECE), all + new, MIN(end - new, PIECE));
  }
}
