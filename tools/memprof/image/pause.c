#include "image/pause.h"

#include "image/tracer.h"
#include "os/signal_mask.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

// Microseconds.
enum {
  // A wait that has lasted this long is unlikely to end in the next moment. A timeout that is
  // restarted sooner is barely longer than it should be.
  LONG_WAIT = 10 * 1000,
  // We wait for a timeout up to this long to expire, so as to stop its thread in the next wait.
  SHORT_TIMEOUT = 5 * G_USEC_PER_SEC,
  // For the slowest thread to stop. It is short because the others are stopped meanwhile.
  STOP_TIMEOUT = 40 * 1000,
  RETRY_DELAY = 100 * 1000,      // Lets the process run for most of the time while attempts fail.
  POLLING_PERIOD = 500,          // Well below LONG_WAIT, so that a new wait is seen as new.
  TIMEOUT = 10 * G_USEC_PER_SEC, // For finding a safe moment. The message quotes it.
};

// Each spoiled pause may have been as long as a whole one, so few are allowed.
enum { MOST_SPOILED_PAUSES = 4 };

struct attempt {
  struct pause *pause;
  bool (*job)(void *context);
  void *context;
  int64_t began; // When the search for a safe moment did.
  enum { UNSTOPPED, SPOILED, JOB_FAILED, DONE } outcome;
};

// The stopper's policy has no context. It is set by one thread, around each use.
static const struct attempt *current;

// Whether to stop a thread whose timeout that would restart. Threads with different timeouts seldom
// begin a wait at the same moment, so the age that we accept grows by a quarter of the time that we
// have spent.
static enum mp_stop_choice choose_for_timeout(const struct mp_tracee *thread,
                                              bool is_in_long_wait) {
  const int64_t timeout = (int64_t)MIN(thread->forecast.timeout, INT32_MAX) * 1000,
                age = MIN(timeout ?: INT64_MAX, thread->seen_at - thread->began_after);
  if (age <= LONG_WAIT + (thread->seen_at - current->began) / 4)
    return MP_CHOOSE_STOP;
  if (!is_in_long_wait || (timeout && timeout <= SHORT_TIMEOUT))
    return MP_CHOOSE_ASK_AGAIN;
  return current->pause->may_restart_timeouts ? MP_CHOOSE_STOP : MP_CHOOSE_LEAVE_WAITING;
}

// Implements mp_stop_policy. A thread that a signal has stopped has had its call cut already.
static enum mp_stop_choice choose(struct mp_stopper *threads, struct mp_tracee *thread) {
  const bool is_in_long_wait = thread->seen_at - thread->began_before >= LONG_WAIT;
  const enum mp_stop_effect effect = thread->forecast.effect;
  if (effect == MP_STOP_IS_UNNOTICED || (effect == MP_STOP_MEETS_BUSY_THREAD && !is_in_long_wait))
    return MP_CHOOSE_STOP;
  struct mp_thread_folder folder = {.id = thread->id};
  g_snprintf(folder.path, sizeof folder.path, "%stask/%d/", threads->folder, thread->id);
  if (mp_thread_state(&folder) == 'T' || mp_stopper_has_ended(threads, thread->id))
    return MP_CHOOSE_STOP;
  if (effect == MP_STOP_RESTARTS_TIMEOUT)
    return choose_for_timeout(thread, is_in_long_wait);
  return is_in_long_wait ? MP_CHOOSE_LEAVE_WAITING : MP_CHOOSE_ASK_AGAIN;
}

// Returns a thread that could neither be stopped nor left waiting now, or NULL.
static const struct mp_tracee *find_unready_thread(struct mp_stopper *threads) {
  const struct mp_tracee *unready = NULL;
  mp_stopper_list(threads, 0);
  for (size_t index = 0; index < threads->ids.count; index++) {
    struct mp_tracee *thread =
        mp_stopper_observe(threads, ((const int *)threads->ids.items)[index]);
    if (thread && choose(threads, thread) == MP_CHOOSE_ASK_AGAIN &&
        (!unready || thread->forecast.effect == MP_STOP_RESTARTS_TIMEOUT))
      unready = thread;
  }
  return unready;
}

// Waits for a moment when all threads are ready. Busy threads may never all be ready at once, so
// after a while only timeouts are waited for: the stopper can take the others one by one. Returns a
// thread that was not ready, or NULL.
static const struct mp_tracee *await_safe_moment(struct mp_stopper *threads, int64_t deadline) {
  for (const int64_t began = mp_stopper_now();; g_usleep(POLLING_PERIOD)) {
    const struct mp_tracee *unready = find_unready_thread(threads);
    const int64_t now = mp_stopper_now();
    if (!unready || now > deadline ||
        (unready->forecast.effect != MP_STOP_RESTARTS_TIMEOUT && now > began + RETRY_DELAY))
      return unready;
  }
}

// Runs in the tracer. Whether the tool has died, or has got SIGINT. Both processes block all
// signals during a pause, so a signal stays pending.
static bool is_tool_ending(void) {
  static const char field[] = "\nShdPnd:";
  char path[32], status[MP_STATUS_CAPACITY];
  g_snprintf(path, sizeof path, "/proc/%d/status", getppid());
  mp_status_read(AT_FDCWD, path, status);
  const char *of_tool = strstr(status, field);
  sigset_t own;
  sigpending(&own);
  return sigismember(&own, SIGINT) ||
         (of_tool && g_ascii_strtoull(of_tool + strlen(field), NULL, 16) & mp_signal_bit(SIGINT));
}

bool pause_is_spoiled(struct pause *pause) {
  return is_tool_ending() || !mp_stopper_none_has_woken(&pause->live->stopper);
}

// Runs in the tracer. The wait for threads that never stopped is no part of the pause.
static int hold_and_run(void *context) {
  struct attempt *attempt = context;
  struct pause *pause = attempt->pause;
  struct mp_stopper *threads = &pause->live->stopper;
  // If the tool or its process group is killed, calls that we have cut must still be repaired. So
  // the tool's death only spoils the pause.
  prctl(PR_SET_PDEATHSIG, SIGINT);
  setpgid(0, 0);
  const int64_t began = mp_stopper_now();
  if (mp_stopper_stop_all(threads, 0, choose, STOP_TIMEOUT))
    attempt->outcome = !attempt->job(attempt->context) ? JOB_FAILED
                       : pause_is_spoiled(pause)       ? SPOILED
                                                       : DONE;
  mp_stopper_release_some(threads, NULL);
  const int64_t now = mp_stopper_now();
  pause->total += now - began;
  pause->longest = MAX(pause->longest, now - began);
  mp_stopper_release_all(threads, now + TIMEOUT);
  return 0;
}

// Sets the error for threads that could not be stopped. `unready` may be NULL.
static bool explain_failure(const struct mp_tracee *unready, GError **error) {
  if (!unready)
    return FAILURE(error, "for 10 s its threads could not all be stopped; we may lack the "
                          "permission to trace it");
  return FAILURE(error,
                 "for 10 s thread %d was busy with system calls that a stop may cut short; "
                 "try again",
                 unready->id);
}

// Fails if a debugger traces the process, since a thread can have only one tracer.
static bool check_untraced(const struct mp_stopper *threads, GError **error) {
  char status[MP_STATUS_CAPACITY];
  mp_stopper_read_status(threads, threads->process, status);
  const uint64_t tracer = mp_status_number(status, "TracerPid");
  return !tracer ||
         FAILURE(error, "it has another tracer, pid %lu; detach that debugger or strace first",
                 tracer);
}

bool pause_process(struct pause *pause, bool (*job)(void *context), void *context, GError **error) {
  struct mp_stopper *threads = &pause->live->stopper;
  struct attempt attempt = {pause, job, context, mp_stopper_now(), UNSTOPPED};
  int64_t deadline = attempt.began + TIMEOUT;
  for (int spoiled = 0; check_untraced(threads, error); g_usleep(RETRY_DELAY)) {
    current = &attempt;
    const struct mp_tracee *unready = await_safe_moment(threads, deadline);
    attempt.outcome = UNSTOPPED;
    const bool has_run = run_in_tracer(hold_and_run, &attempt);
    current = NULL;
    if (!has_run)
      return FAILURE(error, "the process that was to trace it could not start, or was killed");
    if (attempt.outcome >= JOB_FAILED)
      return attempt.outcome == DONE;
    if (attempt.outcome == SPOILED && ++spoiled == MOST_SPOILED_PAUSES)
      return FAILURE(error, "a thread that cannot be stopped without harm kept waking while the "
                            "memory was copied; try again when the process is less busy");
    if (attempt.outcome == SPOILED)
      deadline = mp_stopper_now() + TIMEOUT;
    else if (mp_stopper_now() > deadline)
      return explain_failure(unready, error);
  }
  return false;
}
