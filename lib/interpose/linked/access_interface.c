// The access counting that instrumented code and programs call by name.

#include "base/bytes.h"
#include "interpose/linked/counting.h"

#include <memprof/memprof.h>

void mp_count_any_range(uintptr_t start, size_t size, enum mp_direction direction) {
  mp_shadow_count_range(start, size);
  if (MP_UNLIKELY(mp_split_shadow.counters))
    mp_split_count_range(start, size, direction);
}

MP_PUBLIC void __memprof_load(uintptr_t address) { ++*mp_shadow_counter(address); }
MP_PUBLIC void __memprof_store(uintptr_t address) { ++*mp_shadow_counter(address); }

MP_PUBLIC void __memprof_hist_load(uintptr_t address) {
  if (MP_UNLIKELY(MP_LOAD(mp_shadow_may_miscount)))
    MP_STORE(mp_shadow_may_miscount, false);
  mp_shadow_count_in_bucket(address);
}

MP_PUBLIC void __memprof_hist_store(uintptr_t address)
    __attribute__((alias("__memprof_hist_load")));

MP_NOINLINE static void *count_and_move(void *to, const void *from, size_t size) {
  MP_COUNT_WRITE(to, size);
  MP_COUNT_READ(from, size);
  return mp_move(to, from, size);
}

// Most copies are of small structures. Those are counted without a call, and so without a frame.
MP_PUBLIC void *__memprof_memmove(void *to, const void *from, size_t size) {
  if (MP_UNLIKELY(!mp_shadow_is_short_range(size)))
    return count_and_move(to, from, size);
  if (mp_heap_holds(to))
    mp_shadow_count_short_range((uintptr_t)to, size);
  if (mp_heap_holds(from))
    mp_shadow_count_short_range((uintptr_t)from, size);
  return mp_move(to, from, size);
}

MP_PUBLIC void *__memprof_memcpy(void *to, const void *from, size_t size)
    __attribute__((alias("__memprof_memmove")));

MP_PUBLIC void *__memprof_memset(void *to, int byte, size_t size) {
  MP_COUNT_WRITE(to, size);
  return mp_fill(to, byte, size);
}

// `memprof flags --reads-and-writes` has the compiler call these for every access.
MP_PUBLIC void __memprof_split_load(uintptr_t address) {
  ++*mp_shadow_counter(address);
  mp_split_count(address, MP_READ);
}

MP_PUBLIC void __memprof_split_store(uintptr_t address) {
  ++*mp_shadow_counter(address);
  mp_split_count(address, MP_WRITE);
}

#define SPLIT_ALIAS(name)                                                                          \
  MP_PUBLIC __typeof__(__memprof_##name) __memprof_split_##name                                    \
      __attribute__((alias("__memprof_" #name)));
SPLIT_ALIAS(memcpy)
SPLIT_ALIAS(memmove)
SPLIT_ALIAS(memset)

// These follow the program's mode, so the names that say "hist" are the same functions. They count
// as reads.
MP_PUBLIC void __memprof_record_access(const volatile void *address) { MP_COUNT_READ(address, 1); }

MP_PUBLIC void __memprof_record_access_range(const volatile void *address, size_t size) {
  MP_COUNT_READ(address, size);
}

MP_PUBLIC void __memprof_record_access_hist(const volatile void *address)
    __attribute__((alias("__memprof_record_access")));
MP_PUBLIC void __memprof_record_access_range_hist(const volatile void *address, size_t size)
    __attribute__((alias("__memprof_record_access_range")));

#define DEFINE_UNALIGNED(bits)                                                                     \
  MP_PUBLIC uint##bits##_t __sanitizer_unaligned_load##bits(const void *address) {                 \
    uint##bits##_t value;                                                                          \
    MP_COUNT_READ(address, 1);                                                                     \
    __builtin_memcpy(&value, address, sizeof value);                                               \
    return value;                                                                                  \
  }                                                                                                \
  MP_PUBLIC void __sanitizer_unaligned_store##bits(void *address, uint##bits##_t value) {          \
    MP_COUNT_WRITE(address, 1);                                                                    \
    __builtin_memcpy(address, &value, sizeof value);                                               \
  }
DEFINE_UNALIGNED(16)
DEFINE_UNALIGNED(32)
DEFINE_UNALIGNED(64)
