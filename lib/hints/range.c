#include "hints/range.h"

#include <sys/mman.h>
#include <sys/resource.h>

#define LARGEST_RANGE ((size_t)1 << 38)
enum { ADVICE_COLD = 20 }; // MADV_COLD, which older headers lack.
enum { LEAST_ADVISED = 1 << 20, ADVISED_DIVISOR = 16 };

struct cold_range __memprof_cold_range;
static size_t taken, unadvised; // Counters, which order nothing.

// A program with a limit on its address space keeps most of that.
bool __memprof_cold_reserve(void) {
  struct rlimit limit;
  size_t size = LARGEST_RANGE;
  if (!getrlimit(RLIMIT_AS, &limit) && limit.rlim_cur / 8 < size)
    size = limit.rlim_cur / 8 / COLD_SPAN_SIZE * COLD_SPAN_SIZE;
  void *start = mmap(NULL, size + COLD_SPAN_SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED)
    return false;
  madvise(start, size + COLD_SPAN_SIZE, MADV_NOHUGEPAGE); // One touch would warm 2 MiB.
  __memprof_cold_range.start = ((uintptr_t)start | (COLD_SPAN_SIZE - 1)) + 1;
  __atomic_store_n(&__memprof_cold_range.size, size, __ATOMIC_RELEASE); // For is_cold_block().
  return true;
}

// The kernel is asked first, so that a refusal uses up no addresses.
void *__memprof_cold_take(size_t size, size_t alignment) {
  const struct cold_range range = __memprof_cold_range;
  size_t before = __atomic_load_n(&taken, __ATOMIC_RELAXED), offset;
  do {
    offset = before + (-(range.start + before) & (alignment - 1));
    if (offset > range.size || size > range.size - offset ||
        mprotect((void *)(range.start + before), offset + size - before, PROT_READ | PROT_WRITE))
      return NULL;
  } while (!__atomic_compare_exchange_n(&taken, &before, offset + size, false, __ATOMIC_RELAXED,
                                        __ATOMIC_RELAXED));
  return (void *)(range.start + offset);
}

// The advice holds for the pages that are there, so it is repeated, at a cost linear in all.
void __memprof_cold_advise(size_t allocated) {
  const size_t size = __atomic_load_n(&taken, __ATOMIC_RELAXED),
               due = size / ADVISED_DIVISOR + LEAST_ADVISED;
  if (__atomic_add_fetch(&unadvised, allocated, __ATOMIC_RELAXED) >= due &&
      __atomic_exchange_n(&unadvised, 0, __ATOMIC_RELAXED) >= due)
    madvise((void *)__memprof_cold_range.start, size, ADVICE_COLD);
}
