// Tells what stopping a thread with ptrace would do to its system call, without stopping it.
//
// The kernel treats a stop like a signal, so a call may fail with EINTR or return only part of its
// work. /proc/PID/task/TID/syscall shows the call in which a thread waits.
//
// Invariant: a stop counts as harmful unless the call, and the kind of file that it waits for, are
//            known to make it harmless.
// Context:   raw system calls alone. The runtime and the tool both use it.
#pragma once

#include "base/compiler.h"

#include <sys/socket.h>

// With these flags, a second call cannot send the rest of the first.
enum { MP_UNREPEATABLE_SEND = MSG_ZEROCOPY | MSG_FASTOPEN };

// From the least harm to the most.
enum mp_stop_effect {
  MP_STOP_IS_UNNOTICED, // The wait goes on afterwards as it was.
  // It runs, or waits for a disk, and nothing suggests that it is in a long transfer. It may begin
  // a call just as it is stopped, which os/interruption.h then repairs.
  MP_STOP_MEETS_BUSY_THREAD,
  MP_STOP_RESTARTS_TIMEOUT, // The wait goes on, and its timeout begins anew.
  MP_STOP_SPLITS_WRITE,     // os/interruption.h has the thread write the rest.
  MP_STOP_MAY_CUT_CALL,
};

// A thread's file `syscall`.
struct mp_thread_call {
  bool is_waiting; // Otherwise it is running, and the rest is unknown.
  long number;     // -1 if it waits outside a call, as for a page.
  uint64_t arguments[6], sp, pc;
};

// One thread's folder in /proc.
struct mp_thread_folder {
  char path[64]; // It ends in a slash.
  // Returns a copy of one of the thread's descriptors, which we close, or a negative number.
  int (*copy_descriptor)(const void *context, int number);
  const void *context;
};

bool mp_thread_call_read(const struct mp_thread_folder *folder, struct mp_thread_call *call);

struct mp_cpu_ticks {
  uint64_t user, kernel;
};

// What is known of one thread from watching it. All zeros is ready.
struct mp_stop_forecast {
  enum mp_stop_effect effect;
  struct mp_thread_call call;
  bool is_asleep;   // In that call, and a signal would wake it.
  uint64_t timeout; // With MP_STOP_RESTARTS_TIMEOUT: in milliseconds, or 0 if it is unknown.

  // The kernel does not say where a running thread is, so its recent past decides.
  uint64_t distrusted_until;
  struct mp_cpu_ticks total, recent; // In the second, older time counts less.
};

// `now` is a monotonic time in microseconds. A running thread must be seen several times, over a
// few milliseconds, before it counts as one that may be stopped.
void mp_stop_forecast_update(struct mp_stop_forecast *forecast,
                             const struct mp_thread_folder *folder, uint64_t now);

// The letter that `ps` shows, or 0 if it cannot be read.
char mp_thread_state(const struct mp_thread_folder *folder);

// Whether a descriptor is /dev/zero, /dev/urandom or the like, whose reads have no effect.
bool mp_is_memory_device(const struct mp_thread_folder *folder, int descriptor);

// Both are false if that cannot be told.
bool mp_is_pipe(const struct mp_thread_folder *folder, int descriptor);
bool mp_is_stream_socket(const struct mp_thread_folder *folder, int descriptor);
