// malloc and its relatives on the slab heap, with glibc's rules for odd arguments.

#include "base/bytes.h"
#include "interpose/linked/allocator.h"
#include "interpose/loader_calls.h"
#include "runtime/errors.h"
#include "runtime/options.h"

#include <errno.h>
#include <gnu/libc-version.h>
#include <malloc.h>
#include <stdlib.h>

MP_INTERPOSER void *malloc(size_t size) { return mp_allocate(size, 0, MP_CALLER()); }

MP_INTERPOSER void free(void *block) {
  if (mp_is_in_loader(__builtin_return_address(0)))
    mp_note_loader_free(block);
  mp_release(block);
}

MP_INTERPOSER void cfree(void *block) { free(block); }
MP_INTERPOSER void free_sized(void *block, size_t size) { (void)size, free(block); }

MP_INTERPOSER void free_aligned_sized(void *block, size_t alignment, size_t size) {
  (void)alignment, (void)size, free(block);
}

// Returns a size that no allocation can have if the product overflows.
static size_t product(size_t count, size_t size, const char *tag, struct mp_caller caller) {
  size_t total;
  if (MP_LIKELY(!__builtin_mul_overflow(count, size, &total)))
    return total;
  if (!mp_options.allocator_may_return_null)
    mp_die_of_failure(caller, tag, "count * size (%zu * %zu) does not fit in size_t", count, size);
  return SIZE_MAX;
}

MP_INTERPOSER void *calloc(size_t count, size_t size) {
  struct mp_caller caller = MP_CALLER();
  if (mp_is_in_loader(__builtin_return_address(0)))
    mp_note_loader_calloc(count, size);
  return mp_allocate_in_general(product(count, size, "calloc-overflow", caller), 1, MP_ZEROED,
                                caller);
}

MP_INLINE void *resize(void *block, size_t size, struct mp_caller caller) {
  if (!block)
    return mp_allocate(size, 0, caller);
  if (size || !mp_options.allocator_frees_and_returns_null_on_realloc_zero)
    return mp_reallocate(block, size, caller);
  mp_release_in_general(block);
  return NULL;
}

MP_INTERPOSER void *realloc(void *block, size_t size) { return resize(block, size, MP_CALLER()); }

MP_INTERPOSER void *reallocarray(void *block, size_t count, size_t size) {
  return realloc(block, product(count, size, "reallocarray-overflow", MP_CALLER()));
}

static void note_bad_alignment(size_t alignment, const char *tag, struct mp_caller caller) {
  if (!mp_options.allocator_may_return_null)
    mp_die_of_failure(caller, tag, "invalid allocation alignment: %zu", alignment);
}

// glibc takes any alignment that can be rounded up to a power of two, unless `strict`.
MP_UNRECORDED static void *allocate_aligned(size_t alignment, size_t size, bool strict,
                                            const char *tag, struct mp_caller caller) {
  if (!mp_is_power_of_two(alignment)) {
    note_bad_alignment(alignment, tag, caller);
    if (strict || alignment > SIZE_MAX / 2) {
      errno = EINVAL;
      return NULL;
    }
    alignment = (size_t)2 << mp_log2(alignment | 1);
  }
  return mp_allocate_in_general(size, alignment, 0, caller);
}

MP_INTERPOSER void *memalign(size_t alignment, size_t size) {
  return allocate_aligned(alignment, size, false, "invalid-allocation-alignment", MP_CALLER());
}

MP_INTERPOSER void *__libc_memalign(size_t alignment, size_t size) {
  return memalign(alignment, size);
}

static bool libc_checks_aligned_alloc(void) {
  const char *minor = mp_text_after(gnu_get_libc_version(), "2.");
  return !minor || mp_text_read_decimal(&minor) >= 38;
}

MP_INTERPOSER void *aligned_alloc(size_t alignment, size_t size) {
  bool strict = !mp_is_power_of_two(alignment) && libc_checks_aligned_alloc();
  return allocate_aligned(alignment, size, strict, "invalid-aligned-alloc-alignment", MP_CALLER());
}

MP_INTERPOSER int posix_memalign(void **result, size_t alignment, size_t size) {
  if (!mp_is_power_of_two(alignment) || alignment < sizeof(void *)) {
    note_bad_alignment(alignment, "invalid-posix-memalign-alignment", MP_CALLER());
    return EINVAL;
  }
  void *block = mp_allocate_in_general(size, alignment, 0, MP_CALLER());
  if (!block)
    return ENOMEM;
  *result = block;
  return 0;
}

MP_INTERPOSER void *valloc(size_t size) {
  return mp_allocate_in_general(size, MP_PAGE_SIZE, 0, MP_CALLER());
}

MP_INTERPOSER void *pvalloc(size_t size) {
  size_t whole_pages = mp_max(mp_round_up(mp_max(size, 1), MP_PAGE_SIZE), size);
  return mp_allocate_in_general(whole_pages, MP_PAGE_SIZE, 0, MP_CALLER());
}
