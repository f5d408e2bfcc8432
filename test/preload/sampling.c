// Sampled totals come out near the truth, through the whole runtime. The seeded test of the
// estimator itself is unittests/recorder/sampler_test.cc. The bounds here are six deviations wide.
//
// RUN: clang-%{llvm} -O1 -pthread %s -o program && memprof run -q -o out --sample 8K -- ./program
// RUN: %python -c "import raw_profile, sys; (p,) = raw_profile.read(sys.argv[1]); \
// RUN:   b = {block.min_size: block for block in p.blocks.values()}; \
// RUN:   assert abs(b[40].count / 4e6 - 1) < 0.05 and abs(b[40].live_blocks / 1e6 - 1) < 0.09; \
// RUN:   assert abs(b[9000].count / 2e4 - 1) < 0.05 and b[9000].live_blocks == 0; \
// RUN:   assert b[5000000].count == b[5000000].live_blocks == 1" out/*

#include "../Inputs/expect.h"

#include <pthread.h>

static void *work(void *unused) {
  for (int index = 0; index < 2000000; index++) {
    void *block = KEEP(malloc(40));
    if (index % 200 == 0)
      block = KEEP(realloc(block, 9000));
    if (index % 4 != 1)
      free(block);
  }
  return unused;
}

int main(void) {
  pthread_t thread;
  EXPECT(!pthread_create(&thread, NULL, work, NULL) && !pthread_join(thread, NULL));
  EXPECT(!pthread_create(&thread, NULL, work, NULL) && !pthread_join(thread, NULL));
  return !KEEP(calloc(5000000, 1));
}
