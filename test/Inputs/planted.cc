// Each function plants one answer. SCALE and SHIFT make other builds of the same program.

#include "expect.h"

#include <string>
#include <unistd.h>
#include <vector>

#ifndef SCALE
#define SCALE 1
#endif
#ifdef SHIFT
#line 500
#endif

extern "C" NOINLINE void *checked_malloc(size_t size) { return KEEP(malloc(size)); }

namespace shop {
template <typename Item> struct Shelf {
  __attribute__((always_inline)) void stock(size_t count) { items.resize(count); }
  std::vector<Item> items;
};
} // namespace shop

NOINLINE void hold_peak() {
  shop::Shelf<long> shelf;
  shelf.stock(size_t(500000) * SCALE);
  KEEP(shelf.items.data());
  usleep(30000);
}

NOINLINE void leak() {
  for (volatile int index = 0; index < 7; index++)
    KEEP(strdup(KEEP(&"nineteen characters"[0])));
}

NOINLINE void churn() {
  for (volatile int index = 0; index < 5000 / SCALE; index++)
    KEEP(std::string(100, 'x').data());
}

NOINLINE char *stay_cold() { return KEEP(new char[300000]); }

NOINLINE void regrow() {
  void *block = nullptr;
  for (volatile size_t size = 100; size <= 5000; size += 100)
    block = KEEP(realloc(block, size));
  free(block);
}

NOINLINE void recurse(int depth) {
  if (depth)
    recurse(depth - 1), KEEP(0);
  else
    BLIP(77777);
}

NOINLINE void wrapped() { free(checked_malloc(1111)), KEEP(0); }
NOINLINE void also_wrapped() { free(checked_malloc(2222)), KEEP(0); }

NOINLINE void use_corner() {
  char *block = KEEP(new char[256]);
  touch(block, 16, 100), touch(block, 24, 100), touch(block, 200, 3);
  delete[] block;
}

int main(int count, char **arguments) {
  char *cold = stay_cold();
  hold_peak(), churn(), regrow(), recurse(KEEP(5)), wrapped(), also_wrapped(), use_corner(), leak();
  if (IS("slow"))
    usleep(1100 * 1000);
  delete[] cold;
  return puts("done") < 0;
}
