#include "hints/range.h"

#include <sys/mman.h>

// Fractions of the address at which the kernel places mappings: the step between the starts that
// are tried, and the range's capacity.
enum { PLACE_DIVISOR = 16, CAPACITY_DIVISOR = 32 };
enum { ADVICE_COLD = 20 }; // MADV_COLD, which older headers lack.
enum { LEAST_ADVISED = 1 << 20, ADVISED_DIVISOR = 16 };

struct cold_range __memprof_cold_range;
static size_t unadvised; // A counter, which orders nothing.

// Without MAP_FIXED the kernel takes the address only if it is free.
static bool map_at(uintptr_t address, size_t size, int protection) {
  void *start = mmap((void *)address, size, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start != MAP_FAILED && start != (void *)address)
    munmap(start, size);
  return start == (void *)address;
}

bool __memprof_cold_map(uintptr_t address, size_t size) {
  if (!map_at(address, size, PROT_READ | PROT_WRITE))
    return false;
  madvise((void *)address, size, MADV_NOHUGEPAGE); // One touch would warm 2 MiB.
  return true;
}

static bool is_unused(uintptr_t address) {
  return map_at(address, COLD_SPAN_SIZE, PROT_NONE) && !munmap((void *)address, COLD_SPAN_SIZE);
}

// The kernel places mappings next to each other, so addresses far below them stay free.
bool __memprof_cold_place(void) {
  void *usual = mmap(NULL, COLD_SPAN_SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (usual == MAP_FAILED)
    return false;
  munmap(usual, COLD_SPAN_SIZE);
  const uintptr_t top = (uintptr_t)usual, whole_spans = -(uintptr_t)COLD_SPAN_SIZE;
  const size_t capacity = top / CAPACITY_DIVISOR & whole_spans;
  for (unsigned step = 2; step < PLACE_DIVISOR; step++) {
    const uintptr_t start = (top - top / PLACE_DIVISOR * step) & whole_spans;
    if (is_unused(start) && is_unused(start + capacity)) {
      __memprof_cold_range.start = start;
      __memprof_cold_range.capacity = capacity;
      return true;
    }
  }
  return false;
}

// If threads race, only one succeeds in mapping the addresses at the end, and it updates the size.
void *__memprof_cold_take(size_t size, size_t alignment) {
  const uintptr_t start = __memprof_cold_range.start;
  const size_t capacity = __memprof_cold_range.capacity;
  for (size_t end, tried = SIZE_MAX; (end = cold_range_size()) != tried; tried = end) {
    const size_t offset = end + (-(start + end) & (alignment - 1));
    if (offset > capacity || size > capacity - offset)
      return NULL;
    if (__memprof_cold_map(start + end, offset + size - end)) {
      __atomic_store_n(&__memprof_cold_range.size, offset + size, __ATOMIC_RELAXED);
      return (void *)(start + offset);
    }
  }
  return NULL;
}

void __memprof_cold_give_back(size_t size) {
  const size_t end = __atomic_sub_fetch(&__memprof_cold_range.size, size, __ATOMIC_SEQ_CST);
  munmap((void *)(__memprof_cold_range.start + end), size);
}

// The advice applies only to pages that exist, so it must be repeated. The interval grows with the
// range, which keeps the total cost linear.
void __memprof_cold_advise(size_t allocated) {
  const size_t size = cold_range_size(), due = size / ADVISED_DIVISOR + LEAST_ADVISED;
  if (__atomic_add_fetch(&unadvised, allocated, __ATOMIC_RELAXED) >= due &&
      __atomic_exchange_n(&unadvised, 0, __ATOMIC_RELAXED) >= due)
    madvise((void *)__memprof_cold_range.start, size, ADVICE_COLD);
}
