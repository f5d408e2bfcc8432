// Questions about the heap: glibc's <malloc.h> and clang's <sanitizer/allocator_interface.h>.

#include "blocks/slab_heap.h"
#include "loader/next_symbol.h"
#include "recorder/peak_tracker.h"
#include "runtime/start.h"
#include "runtime/statistics.h"

#include <limits.h>
#include <malloc.h>

// The requested size of the live block that starts here, or 0.
static size_t size_at(const volatile void *pointer) {
  if (!mp_heap_holds(pointer))
    return 0;
  struct mp_heap_block block = mp_heap_block_at((uintptr_t)pointer);
  struct mp_live_block live;
  return block.address && mp_heap_read(block, &live) ? live.size : 0;
}

// Not the room in the slab: accesses past the requested size would belong to no block.
MP_INTERPOSER size_t malloc_usable_size(void *block) {
  return !block || mp_heap_holds(block) ? size_at(block) : MP_NEXT(malloc_usable_size)(block);
}

#if !__GLIBC_PREREQ(2, 33)
struct mallinfo2 {
  size_t arena, ordblks, smblks, hblks, hblkhd, usmblks, fsmblks, uordblks, fordblks, keepcost;
};
#endif

static struct mallinfo2 describe_heap(void) {
  struct mp_span_usage spans = mp_spans_usage();
  const struct mp_ledger *ledger = mp_current_ledger();
  size_t held = spans.used + spans.dirty,
         live = ledger ? mp_min(mp_current_heap_size(ledger), held) : 0;
  return (struct mallinfo2){
      .arena = held, .uordblks = live, .fordblks = held - live, .keepcost = spans.dirty};
}

MP_INTERPOSER struct mallinfo2 mallinfo2(void) { return describe_heap(); }

MP_INTERPOSER struct mallinfo mallinfo(void) {
  struct mallinfo2 wide = describe_heap();
  return (struct mallinfo){.arena = (int)mp_min(wide.arena, INT_MAX),
                           .uordblks = (int)mp_min(wide.uordblks, INT_MAX),
                           .fordblks = (int)mp_min(wide.fordblks, INT_MAX),
                           .keepcost = (int)mp_min(wide.keepcost, INT_MAX)};
}

static bool trim(void) {
  struct mp_thread *self = mp_runtime_started ? mp_thread_enter(MP_TO_RELEASE) : NULL;
  if (self) {
    mp_heap_tidy(self->store);
    mp_heap_trim((struct mp_heap_cache *)self->store);
  }
  mp_thread_leave(self);
  return mp_spans_trim();
}

MP_INTERPOSER int malloc_trim(size_t spare) { return (void)spare, trim(); }
MP_INTERPOSER void malloc_stats(void) { mp_statistics_print_on_stderr(false); }

// There is nothing to tune, but programs check for success.
MP_INTERPOSER int mallopt(int parameter, int value) { return (void)parameter, (void)value, 1; }

MP_PUBLIC size_t __sanitizer_get_estimated_allocated_size(size_t size) { return size; }
MP_PUBLIC int __sanitizer_get_ownership(const volatile void *block) { return size_at(block) > 0; }

MP_PUBLIC const void *__sanitizer_get_allocated_begin(const void *pointer) {
  struct mp_live_block live;
  return (const void *)mp_heap_block_around(mp_address_of(pointer), &live).address;
}

MP_PUBLIC size_t __sanitizer_get_allocated_size(const volatile void *block) {
  return size_at(block);
}

MP_PUBLIC size_t __sanitizer_get_allocated_size_fast(const volatile void *block) {
  return size_at(block);
}

MP_PUBLIC size_t __sanitizer_get_current_allocated_bytes(void) { return describe_heap().uordblks; }
MP_PUBLIC size_t __sanitizer_get_heap_size(void) { return describe_heap().arena; }
MP_PUBLIC size_t __sanitizer_get_free_bytes(void) { return describe_heap().fordblks; }
MP_PUBLIC size_t __sanitizer_get_unmapped_bytes(void) { return mp_spans_usage().clean; }
MP_PUBLIC void __sanitizer_purge_allocator(void) { trim(); }
