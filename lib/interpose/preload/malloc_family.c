// malloc and its relatives for the preload runtime. They forward to the program's allocator, which
// decides all behaviour.

#include "interpose/for_new.h"
#include "interpose/loader_calls.h"
#include "interpose/preload/isolation.h"
#include "interpose/preload/tracking.h"
#include "loader/next_symbol.h"
#include "runtime/leak_scan.h"

#include <errno.h>

// A block that is not sampled costs a test and a jump, with no frame.
MP_INLINE void *allocate(size_t size) {
  if (mp_sampler_passes_over(&mp_thread_sampler, size))
    return mp_next_allocator.malloc(size);
  return mp_tracked_malloc(size);
}

MP_INLINE void release(void *block) {
  if (mp_may_be_tracked(block))
    mp_tracked_free(block);
  else
    mp_next_allocator.free(block);
}

MP_INTERPOSER void *malloc(size_t size) { return allocate(size); }

MP_UNRECORDED MP_NOINLINE static void release_for_loader(void *block) {
  mp_note_loader_free(block);
  release(block);
}

MP_INTERPOSER void free(void *block) {
  if (mp_is_in_loader(__builtin_return_address(0)))
    release_for_loader(block);
  else
    release(block);
}

MP_INTERPOSER void cfree(void *block) { release(block); }
MP_INTERPOSER void free_sized(void *block, size_t size) { (void)size, release(block); }

MP_INTERPOSER void free_aligned_sized(void *block, size_t alignment, size_t size) {
  (void)alignment, (void)size, release(block);
}

MP_INTERPOSER void *realloc(void *block, size_t size) {
  if (!mp_may_be_tracked(block) && mp_sampler_passes_over(&mp_thread_sampler, size))
    return mp_next_allocator.realloc(block, size);
  return block ? mp_tracked_realloc(block, size) : allocate(size);
}

MP_INTERPOSER void *reallocarray(void *block, size_t count, size_t size) {
  size_t total;
  if (!__builtin_mul_overflow(count, size, &total))
    return realloc(block, total);
  errno = ENOMEM;
  return NULL;
}

MP_UNRECORDED MP_NOINLINE static void *tracked_calloc(size_t count, size_t size) {
  mp_require_start();
  return mp_track_movable(mp_next_allocator.calloc(count, size), count * size, SIZE_MAX, true,
                          MP_CALLER());
}

// A size that overflows is never recorded, because the call then fails.
MP_INTERPOSER void *calloc(size_t count, size_t size) {
  if (mp_is_in_loader(__builtin_return_address(0)))
    mp_note_loader_calloc(count, size);
  return mp_sampler_passes_over(&mp_thread_sampler, count * size)
             ? mp_next_allocator.calloc(count, size)
             : tracked_calloc(count, size);
}

#define DEFINE_ALLOCATOR(name, parameters, arguments, bytes)                                       \
  MP_INTERPOSER void *name parameters {                                                            \
    if (mp_sampler_passes_over(&mp_thread_sampler, bytes))                                         \
      return mp_next_allocator.name arguments;                                                     \
    mp_require_start();                                                                            \
    return mp_track_movable(mp_next_allocator.name arguments, bytes, 0, true, MP_CALLER());        \
  }
DEFINE_ALLOCATOR(memalign, (size_t alignment, size_t size), (alignment, size), size)
DEFINE_ALLOCATOR(aligned_alloc, (size_t alignment, size_t size), (alignment, size), size)
DEFINE_ALLOCATOR(valloc, (size_t size), (size), size)
DEFINE_ALLOCATOR(pvalloc, (size_t size), (size), mp_round_up(size, MP_PAGE_SIZE))

MP_INTERPOSER int posix_memalign(void **result, size_t alignment, size_t size) {
  mp_require_start();
  int error = mp_next_allocator.posix_memalign(result, alignment, size);
  if (!error)
    *result = mp_track_movable(*result, size, 0, true, MP_CALLER());
  return error;
}

MP_INTERPOSER size_t malloc_usable_size(void *block) {
  mp_note_use_of_slack();
  if (mp_may_be_isolated(block))
    return mp_watch_usual_size((uintptr_t)block, MP_NEXT(malloc_usable_size)(block));
  return MP_NEXT(malloc_usable_size)(block);
}

// The operators take blocks from malloc, as libstdc++'s do. Forwarding to the next operator would
// not work: it may call our malloc again or, in jemalloc and tcmalloc, may not.

MP_UNRECORDED void *__memprof_new(size_t size, struct mp_caller caller) {
  (void)caller;
  return allocate(mp_max(size, 1));
}

MP_UNRECORDED void *__memprof_new_aligned(size_t size, size_t alignment, struct mp_caller caller) {
  mp_require_start();
  return mp_track_movable(mp_next_allocator.memalign(alignment, mp_max(size, 1)), size, 0, true,
                          caller);
}

MP_UNRECORDED void __memprof_delete(void *block) { release(block); }
