// A block that is freed through a function that we do not see ends when its address is used again.
//
// RUN: clang-%{llvm} -O1 -w %s -o program
// RUN: for interval in 0 1; do rm -rf out && MEMPROF_OPTIONS=sample_interval=$interval memprof run -q -o out -- ./program && \
// RUN:   %sites count,live_blocks out/* | grep "<3001> count=100 live_blocks=1;" || exit 1; done

#include "../Inputs/expect.h"

void __libc_free(void *block);

int main(void) {
  void *block = NULL;
  for (volatile int round = 0; round < 100; round++) {
    __libc_free(block);
    block = KEEP(malloc(3001));
  }
  return 0;
}
