#include "interpose/preload/rounding.h"

#include "common/next_symbol.h"

uint16_t mp_class_sizes[MP_CLASSES_KEPT];

// As nallocx() of jemalloc and tcmalloc. mimalloc's has no flags.
static size_t (*class_size)(size_t size, int flags);

// A chunk is a multiple of two words and at least four, of which one is its header.
static size_t class_size_in_glibc(size_t size, int flags) {
  const size_t word = sizeof(size_t);
  (void)flags;
  return mp_max(mp_round_up(size + word, 2 * word), MP_SMALLEST_GLIBC_CHUNK) - word;
}

bool mp_rounding_start(const struct link_map *library, bool is_glibc) {
  class_size = mp_symbol_in(library, "nallocx") ?: mp_symbol_in(library, "mi_good_size");
  if (is_glibc)
    class_size = class_size_in_glibc;
  return class_size;
}

bool mp_rounding_use(uintptr_t function) {
  class_size = (__typeof__(class_size))function;
  return class_size;
}

size_t mp_learn_class_size(size_t size) {
  const size_t stepped = mp_round_up(size, MP_CLASS_STEP);
  const size_t result = mp_max(class_size ? class_size(stepped, 0) : 0, stepped);
  if (stepped / MP_CLASS_STEP < MP_CLASSES_KEPT && result <= UINT16_MAX)
    MP_STORE(mp_class_sizes[stepped / MP_CLASS_STEP], (uint16_t)result);
  return result;
}

// glibc may hand out a larger chunk than the class's. A mapped one has no successor to borrow from.
size_t mp_usable_size_of(uintptr_t start, size_t size) {
  enum { FLAGS = 7, IS_MAPPED = 2 };
  if (class_size != class_size_in_glibc)
    return size + mp_rounding_of(size);
  const bool were_tags_checked = mp_check_tags(false);
  const size_t header = ((const volatile size_t *)start)[-1];
  mp_check_tags(were_tags_checked);
  return (header & ~(size_t)FLAGS) - (header & IS_MAPPED ? 2 : 1) * sizeof header;
}
