// A small generator, so that every build of a workload does the same work.
#pragma once

#include <stdint.h>

static inline uint32_t next_random(uint64_t *state) {
  *state = *state * 6364136223846793005u + 1442695040888963407u;
  return (uint32_t)(*state >> 33);
}
