// A sampled peak is not biased upwards, a sampled block is temporary only if no other allocation
// happened in between, and forked children sample independently.
//
// RUN: clang-%{llvm} -O1 -g %s -o program && memprof run -q -o out --sample 64K -- ./program
// RUN: memprof report out --json | %json 'totals["temporary"], rankings["peak"][0]["regrown_blocks"]' | grep -F "(0, None)"
// RUN: for try in $(seq 24); do memprof run -q -o peaks --sample 64K -- ./program || exit 1; done
// RUN: memprof report peaks --json | %json '0.8 < totals["peak"] / 24 / 1024000 < 1.25' | grep True
//
// RUN: memprof run -q -o children --sample 8K -- ./program fork
// RUN: test $(for file in children/*; do %sites count $file | grep '<256>'; done | sort -u | wc -l) -gt 3

#include "../Inputs/expect.h"

#include <sys/wait.h>
#include <unistd.h>

enum { LIVE = 4000 };

int main(int count, char **arguments) {
  static void *ring[LIVE];
  BLIP(1); // The children inherit a sampler that has begun.
  for (int child = 0; IS("fork") && child < 8 && fork(); child++)
    if (wait(NULL) && child == 7)
      return 0;
  for (int step = 0; step < 2000000; step++) {
    free(ring[step % LIVE]);
    ring[step % LIVE] = KEEP(malloc(256));
  }
  return 0;
}
