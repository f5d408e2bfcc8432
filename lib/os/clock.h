// A cheap monotonic clock, in milliseconds since start-up, and the number of the current CPU.
//
// Reading the precise clock costs as much as the rest of a malloc. So each thread caches its last
// reading, and refreshes it when the kernel's timer has ticked or after a number of calls. That
// number is 1 while calls are far apart, and grows while they are microseconds apart.
//
// Invariant: a cached reading is never ahead. It lags by at most one timer tick (1 to 10 ms), and
//            only right after a burst of calls. Where ticks cannot be observed, every call reads
//            the clock.
// Threads:   an mp_clock belongs to one thread. A zero-initialised struct is ready for use.
#pragma once

#include "base/compiler.h"

#include <time.h>

struct mp_clock {
  // The cached reading, in milliseconds.
  uint64_t now;
  // mp_clock_tick_stamp() at the last refresh.
  uint64_t tick_stamp;
  // Calls until the next refresh.
  int32_t calls_left;
  // Grows during a burst of calls, and determines `calls_left`.
  int32_t stride;
  uint64_t read_at; // The time of the last refresh, in nanoseconds.
};

// Finds the kernel's fast clock and makes this moment time zero.
void mp_clock_start(void);

// Keep the time continuous across a change of time namespace. Call mp_clock_before_jump() first,
// and pass its result to mp_clock_after_jump(). Only a single-threaded process can make that
// change.
uint64_t mp_clock_before_jump(void);
void mp_clock_after_jump(uint64_t before);

// The monotonic clock when the runtime started, in nanoseconds.
uint64_t mp_clock_origin(void);

// Switches to the kernel's coarse clock (CLOCK_MONOTONIC_COARSE), for a process in which reading
// the time stamp counter may fault. May be called before mp_clock_start().
void mp_clock_avoid_counter(void);

// Nanoseconds since 1970.
uint64_t mp_clock_date(void);

// Milliseconds since start-up, not cached.
uint64_t mp_clock_read(void);
uint64_t mp_clock_nanoseconds(void); // The monotonic clock itself.
// Takes a new reading, and decides how many calls may use it.
void mp_clock_refresh(struct mp_clock *clock);

// Points to the coarse clock in the vDSO's data page, or to zeros if that was not found.
MP_SHARED const volatile struct timespec *mp_coarse_time;

// Returns a value that changes with every timer tick.
MP_INLINE uint64_t mp_clock_tick_stamp(void) {
  return (uint64_t)(mp_coarse_time->tv_sec + mp_coarse_time->tv_nsec);
}

// Counts one call, and returns whether mp_clock_refresh() is due.
MP_INLINE bool mp_clock_is_stale(struct mp_clock *clock) {
  return --clock->calls_left < 0 || clock->tick_stamp != mp_clock_tick_stamp();
}

// From 2.35 on, glibc gives each thread a restartable-sequence (rseq) area, where the kernel keeps
// the CPU number. This is the number's offset from the thread pointer, or 0 if there is no such
// area.
MP_SHARED ptrdiff_t mp_cpu_number_offset;
uint32_t mp_current_cpu_slow(void);

MP_INLINE uint32_t mp_current_cpu(void) {
  const ptrdiff_t offset = mp_cpu_number_offset;
  const int32_t cpu = MP_LOAD(*(const int32_t *)((char *)mp_thread_pointer() + offset));
  return MP_LIKELY(cpu >= 0 && offset) ? (uint32_t)cpu : mp_current_cpu_slow();
}
