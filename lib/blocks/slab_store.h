// The slab heap as a whole: its start-up, the scan of its live blocks, and its statistics.
#pragma once

#include "blocks/size_classes.h"
#include "blocks/store.h"

MP_SHARED const struct mp_store mp_slab_store;

struct mp_slab_settings {
  bool histograms, splits_accesses;
  bool shadow_in_core_dumps;
  bool shadow_huge_pages;
};

// Lets instrumented code run. Calling it again replaces what the first call mapped.
// These two return false, having said why, if the program cannot go on.
bool mp_slab_store_prepare(void);
bool mp_slab_store_start(const struct mp_slab_settings *settings);

struct mp_heap_usage {
  size_t held, given_back; // Bytes.
  size_t maps, unmaps;
  uint64_t allocations[MP_SIZE_CLASSES];
  uint64_t large_allocations;
};

void mp_slab_store_measure(struct mp_heap_usage *usage);
void mp_slab_store_add_usage(const void *cache, struct mp_heap_usage *usage);
