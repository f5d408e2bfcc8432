#include "expect.h"

NOINLINE static void *make(size_t size) { return KEEP(malloc(size)); }

int main(void) {
  for (volatile size_t size = 40; size <= 56; size += 8) {
    void *block = make(size);
    touch(block, 0, 10);
    free(block);
  }
  return 0;
}
