#include "profile/footprint.h"

#include "base/compiler.h"

#include <string.h>

enum { WORD = sizeof(uint64_t), ALIGNMENT = 2 * WORD, SMALLEST_CHUNK = 4 * WORD };

enum size_classes size_classes_of(const char *allocator, bool is_linked) {
  return is_linked || strstr(allocator, "glibc")                          ? CLASSES_OF_GLIBC
         : strstr(allocator, "jemalloc") || strstr(allocator, "mimalloc") ? CLASSES_BY_QUARTERS
         : strstr(allocator, "tcmalloc")                                  ? CLASSES_BY_EIGHTHS
                                                                          : CLASSES_UNKNOWN;
}

uint64_t footprint(enum size_classes classes, uint64_t size) {
  if (!size || classes == CLASSES_UNKNOWN || size >> MP_ADDRESS_BITS)
    return size;
  if (classes == CLASSES_OF_GLIBC)
    return mp_max(mp_round_up(size + WORD, ALIGNMENT), SMALLEST_CHUNK);
  const uint64_t step = ((uint64_t)1 << mp_log2(size)) / (classes == CLASSES_BY_QUARTERS ? 4 : 8);
  return size <= WORD ? WORD : mp_round_up(size, mp_max(step, ALIGNMENT));
}
