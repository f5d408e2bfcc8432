#include "resident/thinning.h"

#include "base/bytes.h"

size_t mp_thin_series(void *items, size_t count, struct mp_thinning how) {
#define ITEM(index) ((void *)((char *)items + (index) * how.item_size))
#define INTERVAL_OF(index) (*(const uint64_t *)ITEM(index) / how.interval)
  size_t kept = 0;
  for (size_t first = 0, end; first < count; first = end) {
    size_t highest = first;
    for (end = first + 1; end < count && INTERVAL_OF(end) == INTERVAL_OF(first); end++)
      if (how.height && how.height(ITEM(end)) > how.height(ITEM(highest)))
        highest = end;
    for (size_t index = first; index < end; index++)
      if (index == highest || (how.keeps_edges && (index == first || index == end - 1)))
        mp_move(ITEM(kept++), ITEM(index), how.item_size);
  }
  return kept;
}
