// Stops threads of another process with ptrace, and lets them go as if nothing had happened.
//
// Invariant: a signal that a stopped thread was about to get stays with the kernel, so the thread
//            gets it even if we are killed.
// Context:   only inside with_tracer(). SIGCHLD is blocked in all of our threads.
#pragma once

#include "common/compiler.h"
#include "divert/address_space.h"

#include <sys/types.h>

struct tracee {
  pid_t id;
  enum { TRACEE_RUNNING, TRACEE_STOPPED, TRACEE_AT_CALL, TRACEE_GONE } state;
  int signal; // That it is about to get.
  struct mp_foresight foresight;
  struct mp_stopped_state stopped;
};

// What stopping needs to know of the process.
struct traced_process {
  struct address_space space;
  uint64_t finishing_code; // See common/interruption.h; may be 0.
};

// Runs the job on a thread of its own. When that ends, the kernel lets go of what is still traced.
bool with_tracer(bool (*job)(void *context), void *context);

// Gives an ordinary thread a CPU before all others, or no longer. Only root may.
bool put_ahead(pid_t id, bool is_ahead);

// Deadlines are in the time of g_get_monotonic_time().

// False if it has not stopped by then. It may also have gone, and errno then says why.
bool tracee_stop(struct tracee *tracee, const struct traced_process *process, pid_t id,
                 gint64 deadline);
void tracee_release(struct tracee *tracee);

// Lets it run to the beginning or the end of a system call, or to a signal.
bool tracee_run_to_call(struct tracee *tracee, gint64 deadline);

// From the end of a call to where the kernel looks for signals, and for calls to begin again.
bool tracee_run_to_stop(struct tracee *tracee, gint64 deadline);

bool tracee_set_state(struct tracee *tracee, const struct mp_stopped_state *state);

// Runs `job` while every thread is stopped, unless one takes too long to stop. `*microseconds`
// is raised to the time for which they were.
typedef void stopped_job(void *context, struct tracee *threads, size_t count);
bool with_all_stopped(const struct traced_process *process, int folder, stopped_job *job,
                      void *context, gint64 *microseconds);
