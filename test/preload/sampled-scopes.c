// With sampling, a scope's figures are estimates of its own, and pass no gate.
//
// RUN: %cc -O1 -fno-builtin -I %source/include %s -o program && memprof run -q --sample=4K -o out -- ./program
// RUN: memprof report out --scope phase --json | %json '[round(totals[name] / 8e6) for name in ("peak", "bytes", "leaked")]' | grep -Fx "[1, 3, 0]"
// RUN: memprof report out --json | %json 'round(totals["peak"] / 8e6)' | grep -x 3
// RUN: %status 2 memprof check out --scope phase --peak 1G

#include <memprof/scope.h>
#include <stdlib.h>

// Each round takes about 2,000 samples, so half of it is over 20 standard deviations.
enum { BLOCKS = 80000, BYTES = 100 };

static void *old[3 * BLOCKS], *fresh[BLOCKS];

int main(void) {
  for (int index = 0; index < 3 * BLOCKS; index++)
    old[index] = malloc(BYTES);
  for (int round = 0; round < 3; round++) {
    const memprof_scope scope = memprof_scope_begin("phase");
    for (int index = 0; index < BLOCKS; index++) {
      free(old[round * BLOCKS + index]);
      free(fresh[index]);
      fresh[index] = malloc(BYTES);
    }
    memprof_scope_end(scope);
  }
  memprof_pause();
  for (int index = 0; index < BLOCKS; index++)
    free(fresh[index]), fresh[index] = malloc(10 * BYTES);
  return 0;
}
