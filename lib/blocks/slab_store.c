#include "blocks/slab_store.h"

#include "blocks/shadow.h"
#include "blocks/slab_heap.h"
#include "common/print.h"
#include "common/system_call.h"

#include <sys/mman.h>

static bool explain_failure(const char *what) {
  mp_error("cannot reserve address space for the %s. A program built with -fmemory-profile needs "
           "over 20 TiB of it, though little memory: lift `ulimit -v` and `ulimit -d`, and do not "
           "set vm.overcommit_memory to 2. Or profile a plain build with `memprof run`.",
           what);
  return false;
}

bool mp_slab_store_prepare(void) { return mp_shadow_map() || explain_failure("shadow"); }

bool mp_slab_store_start(const struct mp_slab_settings *settings) {
  mp_shadow.histograms = settings->histograms;
  if (settings->shadow_in_core_dumps)
    MP_SYSTEM(madvise, mp_shadow.base, MP_SHADOW_SIZE, MADV_DODUMP);
  if (settings->shadow_huge_pages)
    MP_SYSTEM(madvise, mp_shadow.base, MP_SHADOW_SIZE, MADV_HUGEPAGE);
  return mp_spans_start(settings->histograms ? MP_SMALLEST_STEP_BITS : mp_log2(MP_GRANULE)) ||
         explain_failure("heap");
}

// A thread may be changing the span, so nothing read from it is trusted to agree with the rest.
static void visit_span(struct mp_span *span, mp_block_visitor *visit, void *context) {
  size_t count = mp_min(MP_ACQUIRE(span->capacity), mp_heap_layout.records_per_unit);
  for (size_t index = 0; index < count; index++) {
    struct mp_heap_block block = {span->start + index * span->block_size, span->records + index,
                                  span};
    struct mp_live_block live;
    if (!mp_heap_read(block, &live))
      continue;
    live.accesses = mp_shadow_total(block.address, live.size, false);
    live.buckets = mp_shadow.histograms ? mp_shadow_bucket(block.address) : NULL;
    visit(context, &live);
  }
}

static void for_each_live(mp_block_visitor *visit, void *context) {
  for (size_t unit = 0; unit < mp_spans_end(); unit++)
    visit_span(&mp_heap_layout.spans[unit], visit, context);
}

static const struct mp_cache_sharing sharing = {mp_heap_resume, mp_heap_park, mp_heap_tidy};
const struct mp_store mp_slab_store = {sizeof(struct mp_heap_cache), for_each_live,
                                       mp_spans_after_fork, &sharing, NULL};

void mp_slab_store_measure(struct mp_heap_usage *usage) {
  struct mp_span_usage spans = mp_spans_usage();
  *usage = (struct mp_heap_usage){.held = spans.used + spans.dirty,
                                  .given_back = spans.clean,
                                  .maps = spans.commits,
                                  .unmaps = spans.discards};
}

void mp_slab_store_add_usage(const void *store, struct mp_heap_usage *usage) {
  const struct mp_heap_cache *cache = store;
  for (size_t size_class = 0; size_class < MP_SIZE_CLASSES; size_class++)
    usage->allocations[size_class] += MP_LOAD(cache->bins[size_class].allocations);
  usage->large_allocations += MP_LOAD(cache->large_allocations);
}
