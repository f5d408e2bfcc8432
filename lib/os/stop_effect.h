// Predicts what stopping a thread with ptrace would do to the thread's system call, without
// stopping the thread.
//
// The kernel treats a stop like a signal, so a call may fail with EINTR or return after only part
// of its work. The prediction comes from /proc/PID/task/TID/syscall, which shows the call in which
// a thread waits.
//
// Invariant: a stop counts as harmful unless the call, and the kind of file that the call waits
//            for, are known to make it harmless. os/call_table.def lists the known calls.
// Context:   uses only raw system calls, and no libc. The runtime and the tool both use this
//            module.
#pragma once

#include "os/process.h"

#include <sys/socket.h>

// A send with one of these flags cannot be continued by a second call.
enum { MP_UNREPEATABLE_SEND = MSG_ZEROCOPY | MSG_FASTOPEN };

// From the least harm to the most.
enum mp_stop_effect {
  MP_STOP_IS_UNNOTICED, // The thread continues its wait as if nothing had happened.
  // The thread runs or waits for a disk, and nothing suggests a long transfer. It may begin a call
  // just as it is stopped, and os/interruption.h then repairs that call.
  MP_STOP_MEETS_BUSY_THREAD,
  MP_STOP_RESTARTS_TIMEOUT, // The wait continues, but its timeout begins anew.
  MP_STOP_SPLITS_WRITE,     // The write returns early. The thread can be made to finish it.
  MP_STOP_MAY_CUT_CALL,     // The call may fail or return early.
};

// The contents of a thread's `syscall` file.
struct mp_thread_call {
  bool is_waiting; // If false, the thread is running and the other fields are unknown.
  long number;     // -1 if the thread waits outside a system call, as in a page fault.
  uint64_t arguments[6], sp, pc;
};

// Returns a copy of a descriptor of the thread, which the caller closes, or a negative number.
typedef int mp_descriptor_copier(const void *context, int thread, int number);

// One thread's folder in /proc. Only the functions that examine a descriptor need more than `path`.
struct mp_thread_folder {
  char path[64]; // With a final slash.
  int id;
  mp_descriptor_copier *copy_descriptor;
  const void *context;
};

// Returns false if the file cannot be read or parsed.
bool mp_thread_call_read(const struct mp_thread_folder *folder, struct mp_thread_call *call);

// A thread's CPU time, in the kernel's clock ticks.
struct mp_cpu_ticks {
  uint64_t user, kernel;
};

// The prediction for one thread, and the history that it rests on. It starts as zeros.
struct mp_stop_forecast {
  enum mp_stop_effect effect;
  struct mp_thread_call call;
  bool is_asleep;   // Whether the thread is in an interruptible sleep in `call`.
  uint64_t timeout; // With MP_STOP_RESTARTS_TIMEOUT: in milliseconds, or 0 if it is unknown.

  // The kernel does not show whether a running thread is in a call, so its recent past decides.
  uint64_t distrusted_until; // Until then, the thread counts as unsafe to stop while it runs.
  struct mp_cpu_ticks total, recent; // `recent` decays, so that older time counts less.
};

// Observes the thread once more. `now` is a monotonic time in microseconds. A running thread must
// be observed over a few milliseconds before it counts as safe to stop.
void mp_stop_forecast_update(struct mp_stop_forecast *forecast,
                             const struct mp_thread_folder *folder, uint64_t now);

// The thread's state as the letter that `ps` shows, or 0 if it cannot be read.
char mp_thread_state(const struct mp_thread_folder *folder);

// Whether the thread is a zombie, or has already given up its address space on the way there.
bool mp_thread_is_exiting(const struct mp_thread_folder *folder);

// How often the thread has begun to wait: its voluntary context switches. 0 if that is unknown.
uint64_t mp_thread_count_sleeps(const struct mp_thread_folder *folder);

// Whether a descriptor is /dev/zero, /dev/urandom or the like, which can be read again freely.
bool mp_is_memory_device(const struct mp_thread_folder *folder, int descriptor);

// False if the descriptor cannot be examined.
bool mp_is_pipe(const struct mp_thread_folder *folder, int descriptor);

// False if the descriptor cannot be examined.
bool mp_is_stream_socket(const struct mp_thread_folder *folder, int descriptor);
