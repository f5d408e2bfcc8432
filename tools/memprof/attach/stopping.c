#include "attach/stopping.h"

#include "collect/process_monitor.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

// Microseconds. The wait for a slow thread keeps the others stopped.
enum { STRAGGLER_PATIENCE = 40 * 1000, REST = 100 * 1000, POLLING_PERIOD = 300 };

enum treatment { WAIT_FOR_IT, STOP_IT, LEAVE_IT_WAITING };

static enum treatment treatment_of(const struct watched_thread *thread) {
  if (is_in_long_wait(thread))
    return LEAVE_IT_WAITING;
  return may_be_stopped(thread, 0) ||
                 (thread->forecast.effect == MP_STOP_SPLITS_WRITE && is_in_new_wait(thread))
             ? STOP_IT
             : WAIT_FOR_IT;
}

// One that is ending cannot be traced, and needs not be.
static bool is_ending(const struct traced_process *process, pid_t id) {
  g_autofree char *link = g_strdup_printf("task/%d/exe", id);
  char target;
  return readlinkat(process->watch.folder, link, &target, 1) < 0 &&
         (errno == ENOENT || errno == ESRCH);
}

// Threads that come and go are never all ready at once, so those that began later are left out.
bool await_stoppable_threads(const struct traced_process *process, gint64 deadline,
                             GError **error) {
  g_autoptr(GArray) ids = list_threads(process->watch.folder);
  for (;; g_usleep(POLLING_PERIOD)) {
    const struct watched_thread *unready = NULL;
    for (size_t index = ids->len; index--;) {
      const pid_t id = g_array_index(ids, pid_t, index);
      const struct watched_thread *thread = watch_thread(&process->watch, id);
      if (treatment_of(thread) != WAIT_FOR_IT || is_ending(process, id))
        g_array_remove_index_fast(ids, (guint)index);
      else
        unready = thread;
    }
    if (!unready)
      return true;
    if (g_get_monotonic_time() > deadline) {
      g_autofree char *risk = describe_risk(unready);
      return FAILURE(error, GAVE_UP, risk);
    }
  }
}

// Returns false if it cannot be traced. It stays out of `handled` if it is not ready.
static bool handle_thread(struct stopped_threads *self, GHashTable *handled, pid_t id) {
  const struct watched_thread *watched = watch_thread(&self->process->watch, id);
  const enum treatment treatment = treatment_of(watched);
  struct tracee thread = {.id = id, .state = TRACEE_LEFT_WAITING, .sleeps = watched->sleeps};
  if (treatment == LEAVE_IT_WAITING) {
    MP_STOPPED_SP(&thread.stopped) = watched->forecast.call.sp;
  } else if (treatment == WAIT_FOR_IT || !tracee_interrupt(&thread, id)) {
    if (!is_ending(self->process, id))
      return treatment == WAIT_FOR_IT;
    thread.state = TRACEE_GONE;
  }
  g_hash_table_add(handled, GINT_TO_POINTER(id));
  g_array_append_val(self->list, thread);
  return true;
}

static size_t count_running(struct stopped_threads *self) {
  size_t running = 0;
  FOR_EACH_TRACEE(thread, self) {
    running += thread->state == TRACEE_RUNNING && !tracee_has_halted(thread, self->process);
  }
  return running;
}

// A thread may start another until it has stopped, so the list is read again after that.
bool threads_stop(struct stopped_threads *self, const struct traced_process *process,
                  pid_t spared) {
  g_autoptr(GHashTable) handled = g_hash_table_new(NULL, NULL);
  *self = (struct stopped_threads){process, g_array_new(FALSE, FALSE, sizeof(struct tracee)),
                                   g_get_monotonic_time()};
  g_hash_table_add(handled, GINT_TO_POINTER(spared));
  for (gint64 deadline = 0;;) {
    const size_t running = count_running(self);
    g_autoptr(GArray) ids = list_threads(process->watch.folder);
    size_t unhandled = 0;
    for (size_t index = 0; index < ids->len; index++) {
      const pid_t id = g_array_index(ids, pid_t, index);
      if (g_hash_table_contains(handled, GINT_TO_POINTER(id)))
        continue;
      unhandled++;
      if (!handle_thread(self, handled, id))
        return false;
    }
    if (!running && !unhandled)
      return true;
    deadline = deadline ?: g_get_monotonic_time() + STRAGGLER_PATIENCE + 100 * (gint64)ids->len;
    if (g_get_monotonic_time() > deadline)
      return false;
    if (count_running(self) || g_hash_table_size(handled) < ids->len + !spared)
      await_tracee_news();
  }
}

void threads_release_some(struct stopped_threads *self, bool (*is_chosen)(const struct tracee *)) {
  for (size_t index = 0; self->list && index < self->list->len; index++) {
    struct tracee *thread = &g_array_index(self->list, struct tracee, index);
    if (thread->state == TRACEE_STOPPED && (!is_chosen || is_chosen(thread)))
      tracee_release(thread);
  }
}

// One that has been interrupted may yet fail its call, and so is waited for and repaired.
void threads_release(struct stopped_threads *self) {
  if (!self->list)
    return;
  for (const gint64 deadline = g_get_monotonic_time() + TRACING_PATIENCE;; await_tracee_news()) {
    const size_t running = count_running(self);
    threads_release_some(self, NULL);
    if (!running || g_get_monotonic_time() > deadline)
      break;
  }
  g_clear_pointer(&self->list, g_array_unref);
}

bool threads_have_kept_waiting(const struct stopped_threads *self) {
  FOR_EACH_TRACEE(thread, self) {
    if (thread->state == TRACEE_LEFT_WAITING &&
        watch_thread(&self->process->watch, thread->id)->sleeps != thread->sleeps)
      return false;
  }
  return true;
}

struct attempt {
  const struct traced_process *process;
  stopped_job *job;
  void *context;
  gint64 *microseconds;
};

static bool try_with_all_stopped(void *context) {
  const struct attempt *attempt = context;
  struct stopped_threads threads;
  const bool is_done =
      threads_stop(&threads, attempt->process, 0) && attempt->job(attempt->context, &threads);
  threads_release_some(&threads, NULL);
  *attempt->microseconds = MAX(*attempt->microseconds, g_get_monotonic_time() - threads.began);
  threads_release(&threads);
  return is_done;
}

bool with_all_stopped(const struct traced_process *process, stopped_job *job, void *context,
                      gint64 *microseconds, GError **error) {
  struct attempt attempt = {process, job, context, microseconds};
  for (const gint64 deadline = g_get_monotonic_time() + TRACING_PATIENCE;
       await_stoppable_threads(process, deadline, error); g_usleep(REST)) {
    if (with_tracer(try_with_all_stopped, &attempt))
      return true;
    if (g_get_monotonic_time() > deadline)
      return FAILURE(error, GAVE_UP,
                     "its threads could not all be stopped safely, or one has "
                     "another tracer");
  }
  return false;
}
