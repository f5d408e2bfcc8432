#include "symbolize/ranges.h"

#include "support/units.h"

struct range {
  uint64_t start, end;
  uint32_t value;
  uint32_t enclosing;
};

GArray *ranges_new(void) { return g_array_new(FALSE, FALSE, sizeof(struct range)); }

void ranges_add(GArray *ranges, uint64_t start, uint64_t end, uint32_t value) {
  struct range range = {start, end, value, NO_RANGE};
  if (start && start < end)
    g_array_append_val(ranges, range);
}

static int outer_first(const void *left, const void *right) {
  const struct range *first = left, *second = right;
  return COMPARE(first->start, second->start) ?: COMPARE(second->end, first->end) ?: COMPARE(first->value, second->value);
}

static uint32_t climb(const GArray *ranges, uint32_t index, uint64_t address) {
  while (index != NO_RANGE && g_array_index(ranges, struct range, index).end <= address)
    index = g_array_index(ranges, struct range, index).enclosing;
  return index;
}

void ranges_finish(GArray *ranges) {
  g_array_sort(ranges, outer_first);
  for (uint32_t index = 1; index < ranges->len; index++) {
    struct range *range = &g_array_index(ranges, struct range, index);
    range->enclosing = climb(ranges, index - 1, range->start);
  }
}

// The index of the innermost range at the address, or NO_RANGE.
static uint32_t innermost(const GArray *ranges, uint64_t address) {
  uint32_t low = 0, high = ranges->len;
  while (low < high) {
    uint32_t middle = low + (high - low) / 2;
    if (g_array_index(ranges, struct range, middle).start <= address)
      low = middle + 1;
    else
      high = middle;
  }
  return climb(ranges, low ? low - 1 : NO_RANGE, address);
}

uint32_t ranges_find(const GArray *ranges, uint64_t address) {
  const uint32_t index = innermost(ranges, address);
  return index == NO_RANGE ? NO_RANGE : g_array_index(ranges, struct range, index).value;
}

size_t ranges_find_equal(const GArray *ranges, uint64_t address, uint32_t *values, size_t limit) {
  const struct range *all = (const struct range *)ranges->data;
  const uint32_t first = innermost(ranges, address);
  size_t count = 0;
  for (uint32_t index = first;
       index != NO_RANGE && count < limit && all[index].start == all[first].start &&
       all[index].end == all[first].end;
       index = all[index].enclosing)
    values[count++] = all[index].value;
  return count;
}
