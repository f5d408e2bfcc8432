#include "attach/tracing.h"

#include "os/interruption.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SYSTEM_CALL_STOP = SIGTRAP | 0x80 };

struct tracer_job {
  bool (*run)(void *context);
  void *context;
  pid_t thread;
};

static void *run_tracer(void *context) {
  struct tracer_job *job = context;
  job->thread = gettid();
  // Or each thread that it lets go could keep it from letting go the next. Only root may.
  sched_setscheduler(0, SCHED_RR, &(struct sched_param){1});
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

void await_tracee_news(void) {
  sigset_t news;
  sigemptyset(&news);
  sigaddset(&news, SIGCHLD);
  sigtimedwait(&news, NULL, &(struct timespec){0, 1000L * 1000});
}

bool tracee_await_stop(struct tracee *tracee, gint64 deadline) {
  tracee->state = TRACEE_RUNNING;
  for (take_report(tracee); tracee->state == TRACEE_RUNNING && g_get_monotonic_time() < deadline;
       take_report(tracee))
    await_tracee_news();
  return tracee->state == TRACEE_STOPPED || tracee->state == TRACEE_AT_CALL;
}

bool tracee_set_state(struct tracee *tracee, const struct mp_stopped_state *state) {
  tracee->stopped = *state;
  return mp_stopped_write(tracee->id, state);
}

static void repair(struct tracee *tracee, const struct traced_process *process) {
  struct mp_stopped_state repaired = tracee->stopped;
  struct mp_finishing_frame frame;
  const struct descriptor_source source = {&process->watch, tracee->id};
  const struct mp_thread_folder folder = thread_folder(&source);
  if (mp_interruption_repair(&repaired, &folder, tracee->signal ? 0 : process->finishing_code,
                             &frame) &&
      (MP_STOPPED_SP(&repaired) == MP_STOPPED_SP(&tracee->stopped) ||
       memory_write(&process->space, MP_STOPPED_SP(&repaired), &frame, sizeof frame)))
    tracee_set_state(tracee, &repaired);
}

bool tracee_interrupt(struct tracee *tracee, pid_t id) {
  *tracee = (struct tracee){.id = id, .state = TRACEE_GONE};
  if (ptrace(PTRACE_SEIZE, id, NULL, PTRACE_O_TRACESYSGOOD))
    return false;
  tracee->state = TRACEE_RUNNING;
  mp_foresee_stop(id, &tracee->foresight);
  ptrace(PTRACE_INTERRUPT, id, NULL, NULL);
  return true;
}

bool tracee_has_halted(struct tracee *tracee, const struct traced_process *process) {
  take_report(tracee);
  if (tracee->state == TRACEE_STOPPED)
    repair(tracee, process);
  return tracee->state != TRACEE_RUNNING;
}

bool tracee_stop(struct tracee *tracee, const struct traced_process *process, pid_t id) {
  const gint64 deadline = g_get_monotonic_time() + TRACING_PATIENCE;
  if (!tracee_interrupt(tracee, id))
    return false;
  while (!tracee_has_halted(tracee, process) && g_get_monotonic_time() < deadline)
    await_tracee_news();
  errno = tracee->state == TRACEE_GONE ? ESRCH : ETIMEDOUT;
  return tracee->state == TRACEE_STOPPED;
}

void tracee_release(struct tracee *tracee) {
  if (tracee->state != TRACEE_GONE)
    ptrace(PTRACE_DETACH, tracee->id, NULL, (void *)(intptr_t)tracee->signal);
  tracee->state = TRACEE_GONE;
}

bool tracee_run_to_call(struct tracee *tracee, gint64 deadline) {
  ptrace(PTRACE_SYSCALL, tracee->id, NULL, (void *)(intptr_t)tracee->signal);
  return tracee_await_stop(tracee, deadline);
}

bool tracee_run_to_stop(struct tracee *tracee, gint64 deadline) {
  ptrace(PTRACE_INTERRUPT, tracee->id, NULL, NULL);
  ptrace(PTRACE_CONT, tracee->id, NULL, NULL);
  return tracee_await_stop(tracee, deadline);
}
