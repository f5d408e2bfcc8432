// The figures of the extension, exactly, and a timeline that stays small.
//
// RUN: %cc -O1 %s -o program && %run ./program "an argument"
// RUN: %sites peak_blocks,live_blocks,temporary,regrown memprof.profraw.* | FileCheck %s
// RUN: %python -c "import raw_profile, sys; (p,) = raw_profile.read(sys.argv[1]); \
// RUN:   assert p.command == [b'./program', b'an argument']; \
// RUN:   times = [moment[0] for moment in p.timeline]; \
// RUN:   assert 50 < len(times) <= 257 and times == sorted(times) and times[-1] == p.run.duration; \
// RUN:   top = max(p.timeline, key=lambda moment: moment[1]); \
// RUN:   assert top[2] > 0 and p.blocks[top[3]].min_size == 900000 and top[4] == 2700000" \
// RUN:   memprof.profraw.*
// CHECK: <11> peak_blocks=1 live_blocks=0 temporary=1 regrown=0;
// CHECK: <13> peak_blocks=0 live_blocks=1 temporary=0 regrown=0;
// CHECK: <17> peak_blocks=1 live_blocks=1 temporary=0 regrown=0;
// CHECK: <19> peak_blocks=0 live_blocks=0 temporary=1500 regrown=0;
// CHECK: <100..800> peak_blocks=0 live_blocks=0 temporary=4 regrown=3;
// CHECK: <900000> peak_blocks=3 live_blocks=0 temporary=0 regrown=0;
// CHECK: <2700000> peak_blocks=0 live_blocks=0 temporary=1 regrown=0;

#include "../Inputs/expect.h"

#include <unistd.h>

int main(void) {
  void *held[3], *growing = NULL;
  for (size_t size = KEEP(100); size <= 800; size *= 2)
    growing = KEEP(realloc(growing, size));
  free(growing);
  BLIP(2700000); // A few bytes short of the peak.
  for (volatile int index = 0; index < 3; index++)
    held[index] = KEEP(malloc(900000));
  KEEP(malloc(17));
  usleep(20000);
  BLIP(11);
  for (int index = 0; index < 3; index++)
    free(held[index]);
  KEEP(malloc(13));
  for (volatile int step = 0; step < 1500; step++)
    BLIP(19), usleep(1000);
  return 0;
}
