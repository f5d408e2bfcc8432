// A figure or a finding about some of a site's stacks does not speak for the others.
//
// RUN: %clang -O1 %s -o program && ./program
// RUN: memprof report . --by cold --cold-lifetime 0.02 --function make | grep -F "(2 blocks)"
// RUN: memprof report . --by cold | grep "7.81 KiB would be cold, but its lifetime .* 200 s.$"
// RUN: memprof report --full . | grep "2.93 KiB held at the peak and never touched"

#include "../Inputs/expect.h"

#include <unistd.h>

NOINLINE static char *make(size_t size) { return KEEP(malloc(size)); }

int main(void) {
  for (volatile int round = 0; round < 2; round++)
    make(4000);
  volatile char *busy = make(9000);
  for (int index = 0; index < 1000; index++)
    busy[index] = 1;
  printf("%p\n", KEEP(malloc(3000))); // The stream's buffer has the same site.
  return usleep(50000);
}
