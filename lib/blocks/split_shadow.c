#include "blocks/split_shadow.h"

#include "os/mapping.h"

struct mp_split_shadow mp_split_shadow;

bool mp_split_shadow_map(struct mp_range heap) {
  mp_split_shadow.heap = heap;
  mp_split_shadow.counters = mp_map(mp_split_shadow_size(), "memprof shadow", MP_MAP_SPARSE);
  return mp_split_shadow.counters;
}

void mp_split_count_range(uintptr_t start, size_t size, enum mp_direction direction) {
  for (size_t offset = 0; offset < size; offset += MP_ACCESS_BYTES)
    mp_split_count(start + offset, direction);
}

struct totalling {
  struct mp_split total;
  uintptr_t end;
  bool clears;
};

static uint64_t add_up(uintptr_t start, uintptr_t end, void *context) {
  struct totalling *sum = context;
  for (mp_split_counters *each = (void *)start; each < (mp_split_counters *)end; each++) {
    const uint64_t reads = (*each)[MP_READ], writes = (*each)[MP_WRITE];
    if (!(reads | writes))
      continue;
    sum->total.reads += reads >> MP_TOUCH_BITS;
    sum->total.writes += writes >> MP_TOUCH_BITS;
    uintptr_t address =
        mp_split_shadow.heap.start + (size_t)(each - mp_split_shadow.counters) * MP_GRANULE;
    for (unsigned part = 0; part < MP_TOUCH_BITS; part++, address += MP_TOUCH_BYTES)
      if ((reads | writes) >> part & 1)
        sum->total.touched_bytes += mp_min(MP_TOUCH_BYTES, mp_excess(sum->end, address));
    if (sum->clears)
      (*each)[MP_READ] = (*each)[MP_WRITE] = 0;
  }
  return 0;
}

struct mp_split mp_split_total(uintptr_t block, size_t size, bool clear) {
  struct totalling sum = {.end = block + size, .clears = clear};
  mp_split_counters *first =
      mp_split_shadow.counters + (block - mp_split_shadow.heap.start) / MP_GRANULE;
  mp_shadow_add_up((uintptr_t)first, (uintptr_t)(first + (size + MP_GRANULE - 1) / MP_GRANULE),
                   add_up, &sum);
  return sum.total;
}
