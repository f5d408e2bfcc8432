#include "attach/tracing.h"

#include "common/interruption.h"
#include "live/outside.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

// Microseconds. The wait for a slow thread, such as one in vfork(), keeps the others stopped.
enum { STRAGGLER_PATIENCE = 40 * 1000, PATIENCE = 10 * G_USEC_PER_SEC, REST = 200 * 1000 };
enum { SYSTEM_CALL_STOP = SIGTRAP | 0x80 };

struct tracer_job {
  bool (*run)(void *context);
  void *context;
  pid_t thread;
};

bool put_ahead(pid_t id, bool is_ahead) {
  return !sched_setscheduler(id, is_ahead ? SCHED_RR : SCHED_OTHER,
                             &(struct sched_param){is_ahead});
}

static void *run_tracer(void *context) {
  struct tracer_job *job = context;
  job->thread = gettid();
  put_ahead(0, true); // Or each thread that it lets go could keep it from letting go the next.
  return GINT_TO_POINTER(job->run(job->context));
}

// A thread can be joined a moment before the kernel is done with it.
bool with_tracer(bool (*run)(void *context), void *context) {
  struct tracer_job job = {run, context, 0};
  const bool result = g_thread_join(g_thread_new("tracer", run_tracer, &job));
  while (!tgkill(getpid(), job.thread, 0))
    g_usleep(20);
  return result;
}

static void take_report(struct tracee *tracee) {
  siginfo_t report = {.si_pid = 0};
  const int options = WEXITED | WNOHANG | __WALL;
  if (waitid(P_PID, (id_t)tracee->id, &report, options | WSTOPPED | WNOWAIT)) {
    tracee->state = TRACEE_GONE;
  } else if (report.si_pid && report.si_code != CLD_TRAPPED) {
    waitid(P_PID, (id_t)tracee->id, &report, options);
    tracee->state = TRACEE_GONE;
  } else if (report.si_pid &&
             mp_stopped_read(tracee->id,
                             report.si_status > SYSTEM_CALL_STOP ? &tracee->foresight : NULL,
                             &tracee->stopped)) {
    tracee->state = report.si_status == SYSTEM_CALL_STOP ? TRACEE_AT_CALL : TRACEE_STOPPED;
    tracee->signal = report.si_status < NSIG ? report.si_status : 0;
  }
}

static void await_news(void) {
  sigset_t news;
  sigemptyset(&news);
  sigaddset(&news, SIGCHLD);
  sigtimedwait(&news, NULL, &(struct timespec){0, 1000L * 1000});
}

static bool await_stop(struct tracee *tracee, gint64 deadline) {
  tracee->state = TRACEE_RUNNING;
  for (take_report(tracee); tracee->state == TRACEE_RUNNING && g_get_monotonic_time() < deadline;
       take_report(tracee))
    await_news();
  return tracee->state == TRACEE_STOPPED || tracee->state == TRACEE_AT_CALL;
}

bool tracee_set_state(struct tracee *tracee, const struct mp_stopped_state *state) {
  tracee->stopped = *state;
  return mp_stopped_write(tracee->id, state);
}

static void repair(struct tracee *tracee, const struct traced_process *process) {
  struct mp_stopped_state repaired = tracee->stopped;
  struct mp_finishing_frame frame;
  if (mp_interruption_repair(&repaired, tracee->signal ? 0 : process->finishing_code, &frame) &&
      (MP_STOPPED_SP(&repaired) == MP_STOPPED_SP(&tracee->stopped) ||
       memory_write(&process->space, MP_STOPPED_SP(&repaired), &frame, sizeof frame)))
    tracee_set_state(tracee, &repaired);
}

static bool seize(struct tracee *tracee, pid_t id) {
  const bool is_seized = !ptrace(PTRACE_SEIZE, id, NULL, PTRACE_O_TRACESYSGOOD);
  *tracee = (struct tracee){.id = id, .state = is_seized ? TRACEE_RUNNING : TRACEE_GONE};
  return is_seized;
}

static bool interrupt(struct tracee *tracee) {
  mp_foresee_stop(tracee->id, &tracee->foresight);
  return !ptrace(PTRACE_INTERRUPT, tracee->id, NULL, NULL);
}

bool tracee_stop(struct tracee *tracee, const struct traced_process *process, pid_t id,
                 gint64 deadline) {
  if (!seize(tracee, id) || !interrupt(tracee))
    return false;
  if (!await_stop(tracee, deadline)) {
    errno = tracee->state == TRACEE_GONE ? ESRCH : ETIMEDOUT;
    return false;
  }
  repair(tracee, process);
  return true;
}

void tracee_release(struct tracee *tracee) {
  if (tracee->state != TRACEE_GONE)
    ptrace(PTRACE_DETACH, tracee->id, NULL, (void *)(intptr_t)tracee->signal);
}

bool tracee_run_to_call(struct tracee *tracee, gint64 deadline) {
  ptrace(PTRACE_SYSCALL, tracee->id, NULL, (void *)(intptr_t)tracee->signal);
  return await_stop(tracee, deadline);
}

bool tracee_run_to_stop(struct tracee *tracee, gint64 deadline) {
  ptrace(PTRACE_INTERRUPT, tracee->id, NULL, NULL);
  ptrace(PTRACE_CONT, tracee->id, NULL, NULL);
  return await_stop(tracee, deadline);
}

struct stopping {
  const struct traced_process *process;
  int folder;
  stopped_job *job;
  void *context;
  gint64 *microseconds;
  gint64 began;
  GArray *threads;
  GHashTable *seen;
};

// One that is ending cannot be traced, and needs not be.
static bool is_ending(int folder, pid_t id) {
  g_autofree char *link = g_strdup_printf("task/%d/exe", id);
  char target;
  return readlinkat(folder, link, &target, 1) < 0 && (errno == ENOENT || errno == ESRCH);
}

static bool interrupt_new_threads(struct stopping *self) {
  g_autoptr(GArray) ids = list_threads(self->folder);
  const size_t first = self->threads->len;
  for (size_t index = 0; index < ids->len; index++) {
    struct tracee tracee;
    const pid_t id = g_array_index(ids, pid_t, index);
    if (!g_hash_table_add(self->seen, GINT_TO_POINTER(id)))
      continue;
    if (seize(&tracee, id))
      g_array_append_val(self->threads, tracee);
    else if (!is_ending(self->folder, id))
      return false;
  }
  self->began = self->began ?: g_get_monotonic_time();
  for (size_t index = first; index < self->threads->len; index++)
    interrupt(&g_array_index(self->threads, struct tracee, index));
  return true;
}

static bool await_all(struct stopping *self) {
  for (gint64 deadline = 0;; await_news()) {
    size_t running = 0;
    for (size_t index = 0; index < self->threads->len; index++) {
      struct tracee *tracee = &g_array_index(self->threads, struct tracee, index);
      if (tracee->state != TRACEE_RUNNING)
        continue;
      take_report(tracee);
      if (tracee->state == TRACEE_STOPPED)
        repair(tracee, self->process);
      running += tracee->state == TRACEE_RUNNING;
    }
    deadline = deadline ?: g_get_monotonic_time() + STRAGGLER_PATIENCE + 100 * (gint64)running;
    if (!running || g_get_monotonic_time() > deadline)
      return !running;
  }
}

static bool try_with_all_stopped(void *context) {
  struct stopping *self = context;
  g_autoptr(GArray) threads = self->threads = g_array_new(FALSE, FALSE, sizeof(struct tracee));
  g_autoptr(GHashTable) seen = self->seen = g_hash_table_new(NULL, NULL);
  bool have_stopped = true;
  self->began = 0;
  for (size_t before = SIZE_MAX; have_stopped && before != g_hash_table_size(seen);) {
    before = g_hash_table_size(seen);
    have_stopped = interrupt_new_threads(self) && await_all(self);
  }
  if (have_stopped)
    self->job(self->context, (struct tracee *)threads->data, threads->len);
  for (size_t index = 0; index < threads->len; index++)
    tracee_release(&g_array_index(threads, struct tracee, index));
  if (self->began)
    *self->microseconds = MAX(*self->microseconds, g_get_monotonic_time() - self->began);
  return have_stopped;
}

bool with_all_stopped(const struct traced_process *process, int folder, stopped_job *job,
                      void *context, gint64 *microseconds) {
  struct stopping stopping = {process, folder, job, context, .microseconds = microseconds};
  for (const gint64 deadline = g_get_monotonic_time() + PATIENCE;
       !with_tracer(try_with_all_stopped, &stopping); g_usleep(REST))
    if (g_get_monotonic_time() > deadline)
      return false;
  return true;
}
