// The functions that instrumented modules' constructors call, and the symbols that the compiler
// defines for the runtime.

#include "interpose/linked/entry.h"

#include "base/print.h"
#include "blocks/slab_heap.h"
#include "blocks/split_shadow.h"
#include "interpose/leak_annotations.h"
#include "interpose/linked/hooks.h"
#include "interpose/linked/libc_functions.h"
#include "interpose/own_functions.h"
#include "interpose/unseen_allocators.h"
#include "recorder/mappings.h"
#include "recorder/stale_pointers.h"
#include "recorder/thread.h"
#include "runtime/collector_client.h"
#include "runtime/leak_scan.h"
#include "runtime/options.h"
#include "runtime/side_stack.h"

// Defined by instrumented objects, depending on the version of clang.
extern const char __memprof_profile_filename[] __attribute__((weak));
extern const char __memprof_default_options_str[] __attribute__((weak));
extern const uint8_t __memprof_histogram __attribute__((weak));

// Defined by a linker flag of `memprof flags --reads-and-writes`.
extern const char __memprof_splits_accesses[] __attribute__((weak, visibility("default")));

MP_PUBLIC __attribute__((weak)) const char *__memprof_default_options(void) {
  return __memprof_default_options_str ? __memprof_default_options_str : "";
}

static bool has_histograms(void) { return &__memprof_histogram && __memprof_histogram; }

static bool splits_accesses(void) { return __memprof_splits_accesses && !has_histograms(); }

// The heap's address is also that of its first block. Left on the program's stack, it would hide a
// leak of that block, so this runs on a side stack.
static void add_extent_of_heap(void *unused) {
  (void)unused;
  mp_mapping_add(mp_heap_layout.blocks, MEMPROF_IN_ALLOCATOR, NULL);
}

// clang 19 announces histograms but still increments 64-bit counters, unless it uses callbacks. We
// recognise it by its lack of a string of default options, which clang 22 defines.
static bool start_store(void) {
  mp_shadow_may_miscount = has_histograms() && !__memprof_default_options_str;
  return mp_slab_store_start(
      &(struct mp_slab_settings){.splits_accesses = splits_accesses(),
                                 .histograms = has_histograms(),
                                 .shadow_in_core_dumps = !mp_options.use_madv_dontdump,
                                 .shadow_huge_pages = !mp_options.no_huge_pages_for_shadow});
}

// Adds up the page allocator's totals, and the allocation counts of every thread's cache.
static void measure_heap(struct mp_heap_usage *usage) {
  const struct mp_span_usage spans = mp_spans_usage();
  *usage = (struct mp_heap_usage){.held = spans.used + spans.dirty,
                                  .given_back = spans.clean,
                                  .maps = spans.commits,
                                  .unmaps = spans.discards};
  for (const struct mp_thread *thread = mp_threads_newest(); thread; thread = thread->older) {
    const struct mp_heap_cache *cache = (const struct mp_heap_cache *)thread->store;
    for (size_t size_class = 0; size_class < MP_SIZE_CLASSES; size_class++)
      usage->allocations[size_class] += MP_LOAD(cache->bins[size_class].allocations);
    usage->large_allocations += MP_LOAD(cache->large_allocations);
  }
}

MP_COLD void mp_linked_start(void) {
  const struct mp_program program = {
      .is_linked = true,
      .allocator_name = "memprof-rt",
      .store = &mp_slab_store,
      .prepare_store = mp_slab_store_prepare,
      .start_store = start_store,
      .measure_heap = measure_heap,
      .lock_heap = mp_spans_lock,
      .default_options = __memprof_default_options,
      .profile_prefix = __memprof_profile_filename,
      .allocator = {(uintptr_t)&mp_heap_layout, sizeof mp_heap_layout},
      .splits_accesses = splits_accesses(),
      .histograms = has_histograms()};
  mp_hooks_start();
  // This runtime makes no detours. It uses the plan only to learn of allocators that it cannot see.
  static struct mp_detour_plan plan;
  mp_collector_want_plan(&plan);
  mp_runtime_start(&program);
  if (mp_options_want_leak_scan()) {
    mp_largest_cleared = MP_KIB;
    mp_stale_pointers_start();
  }
  mp_own_functions_start();
  mp_unseen_allocators_start(&plan);
  if (splits_accesses())
    mp_count_hashed_bytes();
  mp_leak_annotations_start();
  mp_call_on_side_stack(add_extent_of_heap, NULL);
}

MP_PUBLIC void __memprof_init(void) {
  if (!mp_runtime_started)
    mp_linked_start();
}

MP_PUBLIC void __memprof_preinit(void) { __memprof_init(); }
MP_PUBLIC void __memprof_version_mismatch_check_v1(void) {}

// For a shared runtime that is loaded without the pre-initialisation archive.
__attribute__((constructor)) static void start_at_the_latest(void) { __memprof_init(); }

__attribute__((destructor)) static void warn_of_false_histograms(void) {
  if (mp_shadow_may_miscount)
    mp_warning("clang 19 miscounts with -memprof-histogram; add -mllvm -memprof-use-callbacks, or "
               "use clang 22");
}
