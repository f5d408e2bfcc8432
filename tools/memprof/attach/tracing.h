// Stops threads of another process with ptrace, and lets them go as if nothing had happened.
//
// Invariant: a signal that a stopped thread was about to get stays with the kernel, so the thread
//            gets it even if we are killed.
// Context:   only inside with_tracer(). SIGCHLD is blocked in all of our threads.
#pragma once

#include "attach/thread_watch.h"
#include "image/address_space.h"

#include <sys/types.h>

struct tracee {
  pid_t id;
  enum {
    TRACEE_RUNNING,
    TRACEE_STOPPED,
    TRACEE_AT_CALL,
    TRACEE_LEFT_WAITING, // It is not traced, and only its stack pointer is known.
    TRACEE_GONE,         // It has ended, or we have let it go.
  } state;
  int signal;      // That it is about to get.
  uint64_t sleeps; // Of one that was left waiting; see thread_watch.h.
  struct mp_foresight foresight;
  struct mp_stopped_state stopped;
};

// What stopping needs to know of the process.
struct traced_process {
  struct address_space space;
  struct thread_watch watch;
  uint64_t finishing_code; // See os/interruption.h; may be 0.
};

// Runs the job on a thread of its own. When that ends, the kernel lets go of what is still traced.
bool with_tracer(bool (*job)(void *context), void *context);

// Deadlines are in the time of g_get_monotonic_time().
enum { TRACING_PATIENCE = 10 * G_USEC_PER_SEC };

// The message for when that has passed. It takes the reason.
#define GAVE_UP "for 10 s %s; try again, or start it with `memprof run`"

// The first two are for a thread that thread_watch.h has just found ready for it.

// False if it does not stop. It may also have gone, and errno then says why.
bool tracee_stop(struct tracee *tracee, const struct traced_process *process, pid_t id);

// The same in steps, for many threads at once. It has halted once it has stopped or gone.
bool tracee_interrupt(struct tracee *tracee, pid_t id);
bool tracee_has_halted(struct tracee *tracee, const struct traced_process *process);
void await_tracee_news(void);

void tracee_release(struct tracee *tracee);

// Lets it run to the beginning or the end of a system call, or to a signal.
bool tracee_run_to_call(struct tracee *tracee, gint64 deadline);

// Goes on waiting, if that has timed out.
bool tracee_await_stop(struct tracee *tracee, gint64 deadline);

// From the end of a call to where the kernel looks for signals, and for calls to begin again.
bool tracee_run_to_stop(struct tracee *tracee, gint64 deadline);

bool tracee_set_state(struct tracee *tracee, const struct mp_stopped_state *state);
