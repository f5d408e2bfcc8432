// A block that is freed through a function that we do not see ends when its address is used again.
// That also shows that a function was missed, so no gate passes.
//
// RUN: clang-%{llvm} -O1 -w %s -ldl -o program
// RUN: offset=0x$(nm -D $(ldd program | awk '/libc.so/ {print $3}') | awk '$3 ~ /^free(@|$)/ {print $1}')
// RUN: for interval in 1 0; do rm -rf out && MEMPROF_OPTIONS=sample_interval=$interval memprof run -q -o out -- ./program $offset && \
// RUN:   %sites count,live_blocks out/* | grep "<3001> count=100 live_blocks=1;" || exit 1; done
// RUN: %status 2 memprof check out --peak 1G | grep "not all seen"

#include "../Inputs/expect.h"

#include <dlfcn.h>
#include <link.h>

int main(int count, char **arguments) {
  const struct link_map *libc = dlopen("libc.so.6", RTLD_NOW);
  void (*release)(void *) = (void (*)(void *))(libc->l_addr + strtoul(arguments[1], NULL, 0));
  void *block = NULL;
  for (volatile int round = 0; round < 100; round++) {
    release(block);
    block = KEEP(malloc(3001));
  }
  return 0;
}
