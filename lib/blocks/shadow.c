#include "blocks/shadow.h"

#include "os/mapping.h"
#include "os/system_call.h"

#include <sys/sysinfo.h>

MP_PUBLIC uintptr_t __memprof_shadow_memory_dynamic_address;
struct mp_shadow mp_shadow;
bool mp_shadow_may_miscount;

// From this many bytes of counters on, asking which pages were touched is cheaper than reading all.
#define SPARSE_SIZE (64 * MP_KIB)
enum { PAGES_PER_MINCORE = 512, ACCESSES_PER_GRANULE = MP_GRANULE / MP_ACCESS_BYTES };

typedef uint64_t counter_pair __attribute__((vector_size(16), aligned(8)));

static bool has_swap = true;

bool mp_shadow_map(void) {
  struct sysinfo system = {.totalswap = 0};
  has_swap = MP_SYSTEM(sysinfo, &system) || system.totalswap;
  mp_unmap((void *)mp_shadow.base, MP_SHADOW_SIZE);
  mp_shadow.base = (uintptr_t)mp_map(MP_SHADOW_SIZE, "memprof shadow", MP_MAP_SPARSE);
  __memprof_shadow_memory_dynamic_address = mp_shadow.base;
  return mp_shadow.base;
}

void mp_shadow_count_range(uintptr_t start, size_t size) {
  size_t count = (size + MP_ACCESS_BYTES - 1) / MP_ACCESS_BYTES;
  if (mp_shadow.histograms) {
    for (size_t index = 0; index < count; index++)
      mp_shadow_count_in_bucket(start + index * MP_ACCESS_BYTES);
    return;
  }
  uint64_t *counter = mp_shadow_counter(start);
  size_t in_first = mp_min(count, ACCESSES_PER_GRANULE - start % MP_GRANULE / MP_ACCESS_BYTES);
  *counter++ += in_first;
  count -= in_first;
  for (; count >= 2 * (size_t)ACCESSES_PER_GRANULE; count -= 2 * (size_t)ACCESSES_PER_GRANULE) {
    *(counter_pair *)counter += ACCESSES_PER_GRANULE;
    counter += 2;
  }
  for (; count; count -= mp_min(count, ACCESSES_PER_GRANULE))
    *counter++ += mp_min(count, ACCESSES_PER_GRANULE);
}

// Clearing writes only non-zero counters, here and below, so that untouched pages take no memory.

static uint64_t total_of_buckets(uint8_t *buckets, size_t count, bool clear) {
  uint64_t total = 0;
  for (size_t index = 0; index < count; index++) {
    total += buckets[index];
    if (clear && buckets[index])
      buckets[index] = 0;
  }
  return total;
}

static uint64_t total_of_counters(uint64_t *counters, size_t count, bool clear) {
  const counter_pair zero = {0, 0};
  counter_pair totals = zero;
  for (; count >= 8; count -= 8, counters += 8) {
    counter_pair *pairs = (counter_pair *)counters;
    counter_pair sums = pairs[0] + pairs[1] + pairs[2] + pairs[3];
    totals += sums;
    if (clear && sums[0] | sums[1])
      pairs[0] = pairs[1] = pairs[2] = pairs[3] = zero;
  }
  uint64_t total = totals[0] + totals[1];
  for (; count; count--, counters++) {
    total += *counters;
    if (clear && *counters)
      *counters = 0;
  }
  return total;
}

static uint64_t total_between(uintptr_t start, uintptr_t end, void *clears) {
  const bool clear = *(const bool *)clears;
  if (mp_shadow.histograms)
    return total_of_buckets((uint8_t *)start, end - start, clear);
  return total_of_counters((uint64_t *)start, (end - start) / sizeof(uint64_t), clear);
}

// A page that is not resident was never touched, provided that nothing is in swap.
static bool nothing_is_swapped(void) {
  struct sysinfo system = {.totalswap = 0};
  return !has_swap || (!MP_SYSTEM(sysinfo, &system) && system.freeswap == system.totalswap);
}

MP_NOINLINE uint64_t mp_shadow_add_up(uintptr_t start, uintptr_t end,
                                      uint64_t (*add)(uintptr_t start, uintptr_t end,
                                                      void *context),
                                      void *context) {
  if (end - start < SPARSE_SIZE)
    return add(start, end, context);
  const size_t step = PAGES_PER_MINCORE * MP_PAGE_SIZE;
  uint64_t total = 0;
  for (uintptr_t from = mp_round_down(start, MP_PAGE_SIZE); from < end; from += step) {
    uint8_t resident[PAGES_PER_MINCORE];
    size_t size = mp_min(step, end - from);
    bool known = !MP_SYSTEM(mincore, from, size, resident) && nothing_is_swapped();
    for (uintptr_t page = from; page < from + size; page += MP_PAGE_SIZE)
      // NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): the kernel filled it.
      if (!known || resident[(page - from) / MP_PAGE_SIZE] & 1)
        total += add(mp_max(page, start), mp_min(page + MP_PAGE_SIZE, end), context);
  }
  return total;
}

uint64_t mp_shadow_total(uintptr_t block, size_t size, bool clear) {
  size_t covered = mp_round_up(size, mp_shadow.histograms ? MP_ACCESS_BYTES : MP_GRANULE);
  uintptr_t start = (uintptr_t)mp_shadow_bucket(block), end = start + (covered >> MP_SHADOW_SCALE);
  return end - start < SPARSE_SIZE ? total_between(start, end, &clear)
                                   : mp_shadow_add_up(start, end, total_between, &clear);
}

bool mp_shadow_is_saturated(const uint8_t *buckets, size_t size, uint64_t total) {
  if (total && MP_LOAD(mp_shadow_may_miscount))
    return true;
  for (size_t index = 0; total >= UINT8_MAX && index * MP_ACCESS_BYTES < size; index++) {
    if (buckets[index] == UINT8_MAX)
      return true;
    total -= buckets[index];
  }
  return false;
}
