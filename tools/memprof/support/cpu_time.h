// The CPU time of the calling thread, for work that is limited to a share of a program's time.
#pragma once

#include <glib.h>
#include <time.h>

// In microseconds.
static inline gint64 own_cpu_time(void) {
  struct timespec time = {0, 0};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec * G_USEC_PER_SEC + time.tv_nsec / 1000;
}
