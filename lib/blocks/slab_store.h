// The slab heap as a whole: its start-up, the scan of its live blocks, and the type of its totals.
#pragma once

#include "blocks/size_classes.h"
#include "blocks/store.h"

MP_SHARED const struct mp_store mp_slab_store;

struct mp_slab_settings {
  // Whether to count accesses for each 8 bytes, and whether to count reads and writes separately.
  bool histograms, splits_accesses;
  bool shadow_in_core_dumps;
  bool shadow_huge_pages;
};

// Maps the shadow (the access counters of shadow.h), so that instrumented code can run. A second
// call replaces the first one's shadow. On failure, prints the reason and returns false.
bool mp_slab_store_prepare(void);
// Reserves the heap. On failure, prints the reason and returns false.
bool mp_slab_store_start(const struct mp_slab_settings *settings);

struct mp_heap_usage {
  size_t held, given_back; // Bytes taken from the kernel, and bytes returned to it.
  size_t maps, unmaps;
  uint64_t allocations[MP_SIZE_CLASSES];
  uint64_t large_allocations;
};
