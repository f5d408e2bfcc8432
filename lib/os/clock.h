// Time in monotonic milliseconds since start-up, and the current CPU.
//
// The precise clock costs as much as the rest of a malloc. So each thread keeps its last reading,
// and takes a new one when the kernel's timer has ticked or a number of calls have passed. That
// number is 1 while calls are far apart, and grows while they come within microseconds.
//
// Invariant: a kept reading is never ahead, and is behind by at most one timer tick (1 to 10 ms).
//            It is that far behind only right after a burst of calls.
//            Where the tick cannot be watched, every call takes a reading.
// Ownership: an mp_clock belongs to one thread. All zeros is ready.
#pragma once

#include "base/compiler.h"

#include <time.h>

struct mp_clock {
  uint64_t now;
  uint64_t pulse;
  int32_t calls_left;
  int32_t stride;
  uint64_t read_at; // Nanoseconds.
};

// Finds the kernel's fast clock and makes this moment time zero.
void mp_clock_start(void);

// Around a change of time namespace, which only a process with one thread can make.
uint64_t mp_clock_before_jump(void);
void mp_clock_after_jump(uint64_t before);

// The monotonic clock when the runtime started, in nanoseconds.
uint64_t mp_clock_origin(void);

// For a process in which reading the time stamp counter may be a fault. It may come first.
void mp_clock_avoid_counter(void);

// Nanoseconds since 1970.
uint64_t mp_clock_date(void);

uint64_t mp_clock_read(void);
uint64_t mp_clock_nanoseconds(void); // From any origin.
void mp_clock_refresh(struct mp_clock *clock);

// The coarse clock, where the kernel keeps it up to date for the vDSO.
MP_SHARED const volatile struct timespec *mp_coarse_time;

// A word that changes with every timer tick.
MP_INLINE uint64_t mp_clock_pulse(void) {
  return (uint64_t)(mp_coarse_time->tv_sec + mp_coarse_time->tv_nsec);
}

// Counts one call.
MP_INLINE bool mp_clock_is_stale(struct mp_clock *clock) {
  return --clock->calls_left < 0 || clock->pulse != mp_clock_pulse();
}

// The kernel keeps the CPU number in the restartable-sequence area that glibc gives each thread
// from 2.35 on. This is from the thread pointer, or 0.
MP_SHARED ptrdiff_t mp_cpu_number_offset;
uint32_t mp_current_cpu_slow(void);

MP_INLINE uint32_t mp_current_cpu(void) {
  const ptrdiff_t offset = mp_cpu_number_offset;
  const int32_t cpu = MP_LOAD(*(const int32_t *)((char *)mp_thread_pointer() + offset));
  return MP_LIKELY(cpu >= 0 && offset) ? (uint32_t)cpu : mp_current_cpu_slow();
}
