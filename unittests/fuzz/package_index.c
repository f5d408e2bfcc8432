// Whatever the index of a DWARF package says, a unit's part lies inside its section.

#include "symbolize/split_dwarf.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static char whole[300];
  Elf_Data part = {.d_buf = whole, .d_size = sizeof whole};
  narrow_to_unit(&part, (Elf_Data){.d_buf = (void *)data, .d_size = size}, size % 2, 1);
  const size_t offset = (uintptr_t)part.d_buf - (uintptr_t)whole;
  if (part.d_size && (offset >= sizeof whole || part.d_size > sizeof whole - offset))
    abort();
  return 0;
}
