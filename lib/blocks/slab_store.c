#include "blocks/slab_store.h"

#include "base/print.h"
#include "blocks/slab_heap.h"
#include "blocks/split_shadow.h"
#include "os/system_call.h"

#include <sys/mman.h>

static bool explain_failure(const char *what) {
  mp_error("cannot reserve address space for the %s. A program built with -fmemory-profile needs "
           "%zu GiB of it, though little memory: lift `ulimit -v`, and do not "
           "set vm.overcommit_memory to 2. Or profile a plain build with `memprof run`.",
           what, (MP_SHADOW_SIZE + MP_HEAP_CAPACITY / 4 * 5) >> 30);
  return false;
}

bool mp_slab_store_prepare(void) { return mp_shadow_map() || explain_failure("shadow"); }

bool mp_slab_store_start(const struct mp_slab_settings *settings) {
  mp_shadow.histograms = settings->histograms;
  mp_shadow.needs_slow_path = settings->histograms || settings->splits_accesses;
  if (settings->shadow_in_core_dumps)
    MP_SYSTEM(madvise, mp_shadow.base, MP_SHADOW_SIZE, MADV_DODUMP);
  if (settings->shadow_huge_pages)
    MP_SYSTEM(madvise, mp_shadow.base, MP_SHADOW_SIZE, MADV_HUGEPAGE);
  if (!mp_spans_start(settings->histograms ? MP_SMALLEST_STEP_BITS : mp_log2(MP_GRANULE)))
    return explain_failure("heap");
  return !settings->splits_accesses || mp_split_shadow_map(mp_heap_layout.blocks) ||
         explain_failure("shadow");
}

static size_t capacity_of(const struct mp_span *span) {
  return mp_min(MP_ACQUIRE(span->capacity), mp_heap_layout.records_per_unit);
}

// Another thread may be changing a span, so its fields may be inconsistent with each other.
static void visit_spans(bool skips_inherited, mp_placed_visitor *visit, void *context) {
  for (struct mp_span *span = mp_heap_layout.spans; span < mp_heap_layout.spans + mp_spans_end();
       span++) {
    const size_t count = capacity_of(span);
    if (count && skips_inherited && mp_heap_is_inherited(span))
      continue;
    for (size_t index = 0; index < count; index++) {
      struct mp_heap_block block = {span->start + index * span->block_size, span->records + index,
                                    span};
      struct mp_live_block live;
      if (mp_heap_read(block, &live))
        visit(context, block.address, &live);
    }
  }
}

static void for_each_in_order(mp_placed_visitor *visit, void *context) {
  visit_spans(false, visit, context);
}

struct counting {
  mp_block_visitor *visit;
  void *context;
};

static void visit_with_counts(void *context, uintptr_t address, const struct mp_live_block *block) {
  const struct counting *counting = context;
  struct mp_live_block live = *block;
  live.accesses = mp_shadow_total(address, live.size, false);
  live.buckets = mp_shadow.histograms ? mp_shadow_bucket(address) : NULL;
  live.is_saturated =
      live.buckets && mp_shadow_is_saturated(live.buckets, live.size, live.accesses);
  if (mp_split_shadow.counters)
    live.split = mp_split_total(address, live.size, false);
  counting->visit(counting->context, &live);
}

static void for_each_live(mp_block_visitor *visit, void *context) {
  visit_spans(true, visit_with_counts, &(struct counting){visit, context});
}

static size_t most_live(void) {
  size_t count = 0;
  for (size_t unit = 0; unit < mp_spans_end(); unit++)
    count += capacity_of(&mp_heap_layout.spans[unit]);
  return count;
}

static void ignore_leak(uintptr_t address) {
  struct mp_live_block live;
  const struct mp_heap_block block = mp_heap_block_around(address, &live);
  if (block.address)
    mp_record_ignore_leak(block.record);
}

static const struct mp_cache_sharing sharing = {mp_heap_resume, mp_heap_park, mp_heap_tidy};
const struct mp_store mp_slab_store = {.cache_size = sizeof(struct mp_heap_cache),
                                       .for_each_live = for_each_live,
                                       .after_fork = mp_spans_after_fork,
                                       .sharing = &sharing,
                                       .for_each_in_order = for_each_in_order,
                                       .most_live = most_live,
                                       .ignore_leak = ignore_leak};
