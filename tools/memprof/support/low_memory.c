#include "support/low_memory.h"

#include "support/headroom.h"
#include "support/units.h"

#include <stdio.h>

// The tool's buffers and libraries cannot move to a disk. An inspection of 600,000 blocks fitted in
// this much, and did not fit in half of it.
#define LEAST_HEADROOM (24 * MP_MIB)

bool prepare_for_low_memory(GError **error) {
  FILE *score = fopen("/proc/self/oom_score_adj", "we");
  if (score) {
    fputs("1000", score);
    fclose(score);
  }
  const size_t headroom = memory_headroom("");
  return headroom >= LEAST_HEADROOM ||
         FAILURE(error,
                 "only %s of memory is left, and inspecting needs %s; run memprof outside this "
                 "container or control group, or raise its limit",
                 bytes_in_words(headroom).text, bytes_in_words(LEAST_HEADROOM).text);
}
