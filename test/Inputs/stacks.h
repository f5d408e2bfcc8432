// As many different stacks as a test needs.
#pragma once

#include "expect.h"

// The lowest `depth` bits of `path` choose the stack.
NOINLINE static void *allocate_along(unsigned path, int depth, size_t size) {
  if (!depth)
    return KEEP(malloc(size));
  void *block; // Without an instruction on both sides, the compiler makes the two calls one.
  if (path % 2) {
    __asm__ volatile("nop");
    block = allocate_along(path / 2, depth - 1, size);
    __asm__ volatile("nop");
  } else {
    __asm__ volatile("nop; nop");
    block = allocate_along(path / 2, depth - 1, size);
    __asm__ volatile("nop; nop");
  }
  return block;
}
