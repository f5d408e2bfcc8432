#include "attach/stopping.h"

#include <sched.h>
#include <signal.h>
#include <unistd.h>

// Microseconds.
enum {
  // A thread that has waited this long is unlikely to wake in the next moment. A timeout that is
  // restarted sooner is barely longer than it should be.
  LONG_WAIT = 10 * 1000,
  // How long to hope for a better moment before we split a write, or restart an older timeout.
  DELAY_BEFORE_SPLIT = G_USEC_PER_SEC,
  DELAY_BEFORE_RESTART = 5 * G_USEC_PER_SEC,
  // For the slowest thread to stop. It is short because the others are stopped meanwhile.
  STOP_TIMEOUT = 40 * 1000,
  RETRY_DELAY = 100 * 1000, // Lets the process run for most of the time while attempts fail.
  POLLING_PERIOD = 300,     // Well below LONG_WAIT, so that a new wait is seen as new.
};

struct tracer_job {
  bool (*run)(void *context);
  void *context;
  pid_t thread;
};

// Without real-time priority, each thread that the tracer releases could preempt it and delay the
// release of the next. Only root can set that priority.
static void *run_tracer(void *context) {
  struct tracer_job *job = context;
  job->thread = gettid();
  sched_setscheduler(0, SCHED_RR, &(struct sched_param){1});
  return GINT_TO_POINTER(job->run(job->context));
}

// A thread can be joined a moment before the kernel has released its tracees.
bool with_tracer(bool (*run)(void *context), void *context) {
  struct tracer_job job = {run, context, 0};
  const bool result = g_thread_join(g_thread_new("tracer", run_tracer, &job));
  while (!tgkill(getpid(), job.thread, 0))
    g_usleep(20);
  return result;
}

GArray *list_thread_ids(struct mp_stopper *threads) {
  mp_stopper_list(threads, 0);
  return g_array_append_vals(g_array_new(FALSE, FALSE, sizeof(int)), threads->ids.items,
                             (guint)threads->ids.count);
}

struct mp_tracee *observe_thread(struct mp_stopper *threads, int id) {
  struct mp_tracee *thread = mp_stopper_observe(threads, id);
  if (!thread)
    g_error("out of memory");
  return thread;
}

static bool is_in_long_wait(const struct mp_tracee *thread) {
  return thread->seen_at - thread->began_before >= LONG_WAIT;
}

static bool is_in_new_wait(const struct mp_tracee *thread) {
  return thread->began_after && thread->seen_at - thread->began_after < LONG_WAIT;
}

bool may_be_stopped(const struct mp_tracee *thread, int64_t waited) {
  switch (thread->forecast.effect) {
  case MP_STOP_IS_UNNOTICED:
    return true;
  case MP_STOP_MEETS_BUSY_THREAD: // A thread in a long wait for a disk would not stop.
    return !is_in_long_wait(thread);
  case MP_STOP_RESTARTS_TIMEOUT: // A long timeout will not expire soon, so do not wait for that.
    return is_in_new_wait(thread) ||
           waited > (thread->forecast.timeout > 2 * DELAY_BEFORE_RESTART / 1000
                         ? 10 * LONG_WAIT
                         : DELAY_BEFORE_RESTART);
  case MP_STOP_SPLITS_WRITE:
    return waited > DELAY_BEFORE_SPLIT;
  default:
    return false;
  }
}

char *describe_risk(const struct mp_tracee *thread) {
  return thread->forecast.call.number >= 0
             ? g_strdup_printf("thread %d was in system call %ld, which a stop may cut short",
                               thread->id, thread->forecast.call.number)
             : g_strdup_printf("thread %d was busy with system calls that a stop may cut short",
                               thread->id);
}

static enum mp_stop_choice choose(struct mp_stopper *threads, struct mp_tracee *thread) {
  (void)threads;
  if (is_in_long_wait(thread))
    return MP_CHOOSE_LEAVE_WAITING;
  return may_be_stopped(thread, 0) ||
                 (thread->forecast.effect == MP_STOP_SPLITS_WRITE && is_in_new_wait(thread))
             ? MP_CHOOSE_STOP
             : MP_CHOOSE_ASK_AGAIN;
}

// Short-lived threads are never all ready at once, so threads that start meanwhile are ignored.
bool await_stoppable_threads(struct mp_stopper *threads, int64_t deadline, GError **error) {
  g_autoptr(GArray) ids = list_thread_ids(threads);
  for (;; g_usleep(POLLING_PERIOD)) {
    const struct mp_tracee *unready = NULL;
    for (guint index = ids->len; index--;) {
      struct mp_tracee *thread = observe_thread(threads, g_array_index(ids, int, index));
      if (choose(threads, thread) != MP_CHOOSE_ASK_AGAIN ||
          mp_stopper_has_ended(threads, thread->id))
        g_array_remove_index_fast(ids, index);
      else
        unready = thread;
    }
    if (!unready)
      return true;
    if (mp_stopper_now() > deadline) {
      g_autofree char *risk = describe_risk(unready);
      return FAILURE(error, GAVE_UP, risk);
    }
  }
}

bool stop_threads(struct mp_stopper *threads, int spared) {
  return mp_stopper_stop_all(threads, spared, choose, STOP_TIMEOUT);
}

// The wait for threads that never stopped is no part of the stop.
void release_threads(struct mp_stopper *threads, int64_t began, int64_t *longest_stop) {
  mp_stopper_release_some(threads, NULL);
  const int64_t now = mp_stopper_now();
  *longest_stop = MAX(*longest_stop, now - began);
  mp_stopper_release_all(threads, now + ATTACH_TIMEOUT);
}

struct attempt {
  struct mp_stopper *threads;
  bool (*job)(void *context);
  void *context;
  int64_t *longest_stop;
};

static bool try_with_all_stopped(void *context) {
  const struct attempt *attempt = context;
  const int64_t began = mp_stopper_now();
  const bool is_done = stop_threads(attempt->threads, 0) && attempt->job(attempt->context);
  release_threads(attempt->threads, began, attempt->longest_stop);
  return is_done;
}

bool with_all_stopped(struct mp_stopper *threads, bool (*job)(void *context), void *context,
                      int64_t *longest_stop, GError **error) {
  struct attempt attempt = {threads, job, context, longest_stop};
  for (const int64_t deadline = mp_stopper_now() + ATTACH_TIMEOUT;
       await_stoppable_threads(threads, deadline, error); g_usleep(RETRY_DELAY)) {
    if (with_tracer(try_with_all_stopped, &attempt))
      return true;
    if (mp_stopper_now() > deadline)
      return FAILURE(error, GAVE_UP,
                     "its threads could not all be stopped safely, or one has another tracer");
  }
  return false;
}
