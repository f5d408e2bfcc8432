// RUN: run() { rm -f memprof.profraw.*; clang-$1 $(memprof flags clang-$1) -O0 \
// RUN:   -mllvm -memprof-histogram $2 %s -o program && ./program 2> said && \
// RUN:   %sites accesses,histogram memprof.profraw.* > sites; }
// RUN: run 19 "-mllvm -memprof-use-callbacks" && FileCheck %s < sites && test ! -s said
// RUN: run 19 && grep "clang 19 miscounts" said
// RUN: run 22 "-mllvm -memprof-use-callbacks" && FileCheck %s < sites
// RUN: MEMPROF_OPTIONS=raw_version=5 run 22 && FileCheck %s < sites
// RUN: run 22 && FileCheck %s < sites && test ! -s said
// RUN: llvm-profdata-19 show --memory memprof.profraw.* --profiled-binary program \
// RUN:   | grep "AccessHistogramValues: 6 510 0 0 2"

#include "../Inputs/expect.h"

int main(void) {
  // CHECK: <9> accesses=0 histogram=[0, 0];
  // CHECK: <16> accesses=5 histogram=[0, 5];
  char *busy = malloc(16), *idle = malloc(9);
  touch(busy, 15, 5);
  free(idle), free(busy);
  // CHECK: <34> accesses=0 histogram=[0, 0, 0, 0, 0];
  // CHECK: <35> accesses=518 histogram=[6, 510, 0, 0, 2];
  for (int round = 0; round < 2; round++) {
    char *block = malloc(35);
    touch(block, 7, 3), touch(block, 8, 400), touch(block, 34, 1);
    if (!round) // The second is still live at exit.
      free(block), BLIP(34);
  }
  // CHECK: <96> accesses=9 histogram=[0, 0, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0];
  memset((char *)malloc(96) + 20, 0, 67);
  return 0;
}
