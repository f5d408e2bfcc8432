// Decides when attaching may stop a thread of the process. This is the tool's policy for
// os/thread_stopper.h.
//
// A thread is stopped only if that does no harm. A thread in a long wait that a stop would disturb
// is left waiting, since it runs no code either.
//
// Context: stop threads only inside with_tracer(). SIGCHLD is blocked in all of our threads. Times
//          are in microseconds, on the clock of mp_stopper_now().
#pragma once

#include "os/thread_stopper.h"
#include "support/failure.h"

// How long each step of attaching keeps trying. The messages quote this time.
enum { ATTACH_TIMEOUT = 10 * G_USEC_PER_SEC };

// The format of the error after ATTACH_TIMEOUT. Its argument is the reason.
#define GAVE_UP "for 10 s %s; try again, or start it with `memprof run`"

// Runs `job` on a new thread and returns its result. When that thread exits, the kernel releases
// any tracee that never stopped, which ptrace itself cannot do.
bool with_tracer(bool (*job)(void *context), void *context);

// Returns the ids of the process's current threads.
GArray *list_thread_ids(struct mp_stopper *threads);

// mp_stopper_observe(), but never NULL.
struct mp_tracee *observe_thread(struct mp_stopper *threads, int id);

// Whether a thread that was just observed may be stopped now. A stop with a small effect, such as
// a restarted timeout, is accepted once the caller has `waited` long enough for a better moment.
bool may_be_stopped(const struct mp_tracee *thread, int64_t waited);

// Says why the thread may not be stopped, for an error message.
char *describe_risk(const struct mp_tracee *thread);

// Waits until each thread has been seen ready to be stopped or left waiting. Stops none. An error
// names a thread that never was ready.
bool await_stoppable_threads(struct mp_stopper *threads, int64_t deadline, GError **error);

// mp_stopper_stop_all() with this policy. `spared` is a thread that the caller has stopped, or 0.
bool stop_threads(struct mp_stopper *threads, int spared);

// Releases the threads, and raises `*longest_stop` to the time since `began`.
void release_threads(struct mp_stopper *threads, int64_t began, int64_t *longest_stop);

// Runs `job` while no thread runs, and tries again later if `job` returns false.
bool with_all_stopped(struct mp_stopper *threads, bool (*job)(void *context), void *context,
                      int64_t *longest_stop, GError **error);
