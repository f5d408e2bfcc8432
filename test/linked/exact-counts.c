// Nothing leaks into a count from a neighbour, a previous owner or the allocator's own work.
//
// RUN: %clang -O0 %s -o program && ./program
// RUN: %sites count,accesses memprof.profraw.* | FileCheck %s
// RUN: %sites bytes,exact_max_size,max_lifetime_density memprof.profraw.* \
// RUN:   | FileCheck %s --check-prefix=WIDE

#include "../Inputs/expect.h"

static void neighbours(void) {
  static char *hot[500], *cold[500];
  for (int index = 0; index < 500; index++) {
    hot[index] = malloc(63);
    cold[index] = malloc(64);
  }
  for (int index = 0; index < 500; index++) {
    touch(hot[index], 0, 3), touch(hot[index], 62, 4);
    free(cold[index]), free(hot[index]);
  }
}

#define REUSE(size)                                                                                \
  do {                                                                                             \
    char *first = malloc(size);                                                                    \
    touch(first, (size) - 1, 300);                                                                 \
    free(first);                                                                                   \
    BLIP((size) - 1);                                                                              \
  } while (0)

int main(void) {
  char *tiny = malloc(2);
  for (int time = 0; time < 400; time++)
    __builtin_memset(tiny, 1, 2);
  free(tiny);
  // CHECK: <1> count=1 accesses=0;
  // CHECK: <2> count=1 accesses=400;
  BLIP(0);
  // CHECK: <4> count=1 accesses=0;
  // CHECK: <5> count=1 accesses=300;
  REUSE(5);
  // CHECK: <63> count=500 accesses=3500;
  // CHECK: <64> count=500 accesses=0;
  neighbours();
  // CHECK: <3000> count=1 accesses=0;
  // CHECK: <3001> count=1 accesses=300;
  REUSE(3001);

  // CHECK: <5003> count=1 accesses=2;
  // CHECK: <5009> count=1 accesses=3;
  // CHECK: <90001> count=1 accesses=4;
  char *moving = calloc(5003, 1);
  touch(moving, 5002, 2);
  touch(moving = realloc(moving, 5009), 0, 3);
  touch(moving = realloc(moving, 90001), 90000, 4);
  // CHECK: <8000000> count=1 accesses=0;
  // CHECK: <8000001> count=1 accesses=300;
  REUSE(8000001);

  // CHECK: <4294967295> count=1 accesses=11;
  // WIDE: <4294967295> bytes=5368709121 exact_max_size=5368709121
  size_t huge_size = ((size_t)5 << 30) + 1;
  char *huge = malloc(huge_size);
  touch(huge, 0, 5), touch(huge, huge_size - 1, 6);
  free(huge);
  return 0;
}
