// When to write a profile that nobody has asked for. A *timed dump* is due after a period, and a
// *checkpoint* after the heap has grown, in case the process is killed later. The process and the
// collector both follow this schedule.
//
// Terms:     collector: the part of the tool that writes the profiles (protocol/collector.h).
#pragma once

#include "base/compiler.h"

// The heap size at which the first checkpoint is due. A smaller program loses little without one.
#define MP_FIRST_CHECKPOINT (16 * MP_MIB)

// Returns when the next timed dump is due, after one that ran from `began` to `ended`. That is at
// `planned`, unless dumps would then take more than a quarter of the time. Times are milliseconds.
static inline uint64_t mp_next_timed_dump(uint64_t planned, uint64_t began, uint64_t ended) {
  return mp_max(planned, began + 4 * mp_excess(ended, began));
}

// Returns the heap size at which the next checkpoint is due. A dump costs time for each live block
// and each byte written. Waiting for growth in proportion to both keeps the amortized cost of an
// allocation constant.
static inline uint64_t mp_next_checkpoint(uint64_t heap_size, uint64_t profile_size) {
  return heap_size + mp_max(heap_size / 4, mp_min(16 * profile_size, heap_size));
}
