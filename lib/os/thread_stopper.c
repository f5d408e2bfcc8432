#include "os/thread_stopper.h"

#include "base/bytes.h"
#include "base/print.h"
#include "os/clock.h"
#include "os/interruption.h"
#include "os/signal_mask.h"
#include "os/system_call.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

// With PTRACE_O_TRACESYSGOOD, the status of a stop at a system call. Signals have lower statuses,
// and ptrace's events, such as our interrupt, have higher ones.
enum { SYSTEM_CALL_STOP = SIGTRAP | 0x80 };

// Microseconds. Each thread needs a turn on a CPU to stop, so the timeout grows with their number.
// Most stop within the usual time, after which reading /proc to see if one has exited pays off.
enum { TIMEOUT_PER_THREAD = 100, USUAL_STOP_TIME = 1000 };

int64_t mp_stopper_now(void) { return (int64_t)(mp_clock_nanoseconds() / 1000); }

static struct mp_thread_folder folder_of(const struct mp_stopper *self, int id) {
  struct mp_thread_folder folder = {"", id, self->copy_descriptor, self};
  mp_append(folder.path, sizeof folder.path, "%stask/%d/", self->folder, id);
  return folder;
}

void mp_stopper_drop(struct mp_stopper *self) {
  mp_list_drop(&self->ids);
  mp_arena_drop(&self->arena);
  mp_fill(&self->ids, 0, sizeof *self - offsetof(struct mp_stopper, ids));
}

bool mp_stopper_list(struct mp_stopper *self, int expected) {
  _Alignas(struct dirent64) char entries[4 * MP_KIB];
  *entries = '\0';
  mp_append(entries, sizeof entries, "%stask", self->folder);
  const long folder = MP_SYSTEM(openat, AT_FDCWD, entries, O_DIRECTORY | O_CLOEXEC);
  long size = folder;
  self->ids.count = 0;
  while (folder >= 0 && (size = MP_SYSTEM(getdents64, folder, entries, sizeof entries)) > 0)
    for (long at = 0; at < size; at += ((struct dirent64 *)(entries + at))->d_reclen) {
      const char *name = entries + at + offsetof(struct dirent64, d_name);
      const int id = (int)mp_text_read_decimal(&name);
      expected = id == expected ? 0 : expected;
      if (id)
        MP_LIST_APPEND(&self->ids, int, id);
    }
  if (folder >= 0)
    MP_SYSTEM(close, folder);
  return !expected && !self->ids.has_failed && (!size || size == -ENOENT || size == -ESRCH);
}

void mp_stopper_read_status(const struct mp_stopper *self, int id, char text[MP_STATUS_CAPACITY]) {
  struct mp_thread_folder folder = folder_of(self, id);
  mp_append(folder.path, sizeof folder.path, "status");
  mp_status_read(AT_FDCWD, folder.path, text);
}

static struct mp_tracee *record_of(struct mp_stopper *self, int id) {
  uint64_t *place = mp_word_map_add(&self->by_id, (uint64_t)id, 0, &self->arena);
  if (place && !*place)
    *place = (uintptr_t)mp_arena_take(&self->arena, sizeof(struct mp_tracee), sizeof *place);
  return place ? (struct mp_tracee *)*place : NULL;
}

// A thread is still in the same wait as long as its count of sleeps has not changed.
struct mp_tracee *mp_stopper_observe(struct mp_stopper *self, int id) {
  struct mp_tracee *tracee = record_of(self, id);
  if (!tracee)
    return NULL;
  const struct mp_thread_folder folder = folder_of(self, id);
  const int64_t now = mp_stopper_now();
  mp_stop_forecast_update(&tracee->forecast, &folder, (uint64_t)now);
  const uint64_t sleeps =
      tracee->forecast.call.is_waiting && tracee->forecast.effect != MP_STOP_IS_UNNOTICED
          ? mp_thread_count_sleeps(&folder)
          : 0;
  if (!sleeps || sleeps != tracee->sleeps)
    tracee->began_after = tracee->seen_at, tracee->began_before = now;
  tracee->id = id, tracee->sleeps = sleeps, tracee->seen_at = now;
  return tracee;
}

bool mp_stopper_has_ended(const struct mp_stopper *self, int id) {
  const struct mp_thread_folder folder = folder_of(self, id);
  return mp_thread_is_exiting(&folder) || MP_SYSTEM(tgkill, self->process, id, 0) == -ESRCH;
}

// WNOWAIT leaves a stop's report with the kernel. Consuming the report would also clear the signal
// that the kernel delivers if the tracer dies.
static void check_for_stop(struct mp_tracee *tracee) {
  siginfo_t report = {.si_pid = 0};
  const int options = WEXITED | WNOHANG | __WALL;
  if (MP_SYSTEM(waitid, P_PID, tracee->id, &report, options | WSTOPPED | WNOWAIT)) {
    tracee->state = MP_TRACEE_UNTRACED;
  } else if (report.si_pid && report.si_code != CLD_TRAPPED) {
    MP_SYSTEM(waitid, P_PID, tracee->id, &report, options);
    tracee->state = MP_TRACEE_UNTRACED;
  } else if (report.si_pid &&
             mp_stopped_read(tracee->id,
                             report.si_status > SYSTEM_CALL_STOP ? &tracee->snapshot : NULL,
                             &tracee->stopped)) {
    tracee->state = report.si_status == SYSTEM_CALL_STOP ? MP_TRACEE_AT_CALL : MP_TRACEE_STOPPED;
    tracee->signal = report.si_status < NSIG ? report.si_status : 0;
  }
}

void mp_tracee_await_event(void) {
  const mp_signal_set event = mp_signal_bit(SIGCHLD);
  MP_SYSTEM(rt_sigtimedwait, &event, NULL, (&(struct timespec){0, 1000L * 1000}), sizeof event);
}

bool mp_tracee_await_stop(struct mp_tracee *tracee, int64_t deadline) {
  tracee->state = MP_TRACEE_RUNNING;
  for (check_for_stop(tracee); tracee->state == MP_TRACEE_RUNNING && mp_stopper_now() < deadline;
       check_for_stop(tracee))
    mp_tracee_await_event();
  return tracee->state == MP_TRACEE_STOPPED || tracee->state == MP_TRACEE_AT_CALL;
}

bool mp_tracee_set_state(struct mp_tracee *tracee, const struct mp_stopped_state *state) {
  mp_move(&tracee->stopped, state, sizeof *state);
  return mp_stopped_write(tracee->id, state);
}

void mp_tracee_release(struct mp_tracee *tracee) {
  if (tracee->state != MP_TRACEE_UNTRACED)
    MP_SYSTEM(ptrace, PTRACE_DETACH, tracee->id, 0, tracee->signal);
  tracee->state = MP_TRACEE_UNTRACED;
}

static bool write_frame(int id, uintptr_t address, const struct mp_finishing_frame *frame) {
  long error = 0;
  for (size_t at = 0; !error && at < sizeof *frame; at += sizeof(uint64_t))
    error = MP_SYSTEM(ptrace, PTRACE_POKEDATA, id, address + at,
                      *(const uint64_t *)((const char *)frame + at));
  return !error;
}

static void repair(const struct mp_stopper *self, struct mp_tracee *tracee) {
  const struct mp_thread_folder folder = folder_of(self, tracee->id);
  struct mp_stopped_state state = tracee->found = tracee->stopped;
  struct mp_finishing_frame frame;
  tracee->is_repaired =
      mp_interruption_repair(&state, &folder, self->finishing_code(self, tracee), &frame) &&
      (MP_STOPPED_SP(&state) == MP_STOPPED_SP(&tracee->found) ||
       write_frame(tracee->id, MP_STOPPED_SP(&state), &frame)) &&
      mp_tracee_set_state(tracee, &state);
}

// Returns 0 or an errno value. If the thread has ended, its id may be another process's by now.
// tgkill() rules that out even if we may not send signals, since it looks the thread up first.
static int interrupt(const struct mp_stopper *self, struct mp_tracee *tracee) {
  long error = MP_SYSTEM(tgkill, self->process, tracee->id, 0);
  if (error != -ESRCH && error != -ENOSYS)
    error = MP_SYSTEM(ptrace, PTRACE_SEIZE, tracee->id, 0, PTRACE_O_TRACESYSGOOD);
  tracee->signal = 0;
  tracee->state = error ? MP_TRACEE_UNTRACED : MP_TRACEE_RUNNING;
  if (!error) {
    mp_call_snapshot_take(tracee->id, &tracee->snapshot);
    MP_SYSTEM(ptrace, PTRACE_INTERRUPT, tracee->id);
  }
  return (int)-error;
}

int mp_stopper_stop_one(const struct mp_stopper *self, struct mp_tracee *tracee, int64_t deadline) {
  const int error = interrupt(self, tracee);
  if (error || !mp_tracee_await_stop(tracee, deadline))
    return error ?: tracee->state == MP_TRACEE_UNTRACED ? ESRCH : ETIMEDOUT;
  repair(self, tracee);
  return 0;
}

// The kernel does not report the main thread's exit while other threads live.
size_t mp_stopper_poll(const struct mp_stopper *self) {
  size_t running = 0;
  MP_FOR_EACH_TRACEE(tracee, self) {
    if (tracee->state != MP_TRACEE_RUNNING)
      continue;
    check_for_stop(tracee);
    if (tracee->state == MP_TRACEE_STOPPED)
      repair(self, tracee);
    else if (tracee->id == self->process && mp_stopper_now() - tracee->seen_at > USUAL_STOP_TIME &&
             mp_stopper_has_ended(self, tracee->id))
      tracee->state = MP_TRACEE_UNTRACED;
    running += tracee->state == MP_TRACEE_RUNNING;
  }
  return running;
}

// Adds the thread to the stopper's list unless it must be asked again. Returns false to give up.
static bool apply_choice(struct mp_stopper *self, struct mp_tracee *tracee,
                         enum mp_stop_choice choice) {
  tracee->state = MP_TRACEE_UNTRACED;
  if (choice == MP_CHOOSE_LEAVE_WAITING) {
    tracee->state = MP_TRACEE_LEFT_WAITING;
    tracee->sleeps_when_left = tracee->sleeps;
    tracee->stopped = (struct mp_stopped_state){.call.number = -1};
    MP_STOPPED_SP(&tracee->stopped) = tracee->forecast.call.sp;
  } else if ((choice != MP_CHOOSE_STOP || interrupt(self, tracee)) &&
             !mp_stopper_has_ended(self, tracee->id)) {
    return choice == MP_CHOOSE_ASK_AGAIN;
  }
  tracee->is_listed = true, tracee->next = NULL;
  self->last = *(self->first ? &self->last->next : &self->first) = tracee;
  return true;
}

// A thread can start another until it has stopped. So we are done only if a list that was read
// after the last stop shows no new thread.
bool mp_stopper_stop_all(struct mp_stopper *self, int spared, mp_stop_policy *choose,
                         int64_t timeout) {
  for (int64_t deadline = 0;;) {
    bool is_done = !mp_stopper_poll(self), must_ask_again = false;
    if (!mp_stopper_list(self, spared))
      return false;
    for (size_t index = 0; index < self->ids.count; index++) {
      const int id = ((const int *)self->ids.items)[index];
      struct mp_tracee *tracee = record_of(self, id);
      if (id == spared || (tracee && tracee->is_listed))
        continue;
      if (!tracee || !apply_choice(self, tracee, choose(self, mp_stopper_observe(self, id))))
        return false;
      is_done = false;
      must_ask_again |= !tracee->is_listed;
    }
    if (is_done)
      return true;
    deadline =
        deadline ?: mp_stopper_now() + timeout + TIMEOUT_PER_THREAD * (int64_t)self->ids.count;
    if (mp_stopper_now() > deadline)
      return false;
    if (mp_stopper_poll(self) || must_ask_again)
      mp_tracee_await_event();
  }
}

bool mp_stopper_none_has_woken(struct mp_stopper *self) {
  MP_FOR_EACH_TRACEE(tracee, self) {
    if (tracee->state == MP_TRACEE_LEFT_WAITING &&
        mp_stopper_observe(self, tracee->id)->sleeps != tracee->sleeps_when_left)
      return false;
  }
  return true;
}

void mp_stopper_release_some(const struct mp_stopper *self,
                             bool (*is_chosen)(const struct mp_tracee *)) {
  MP_FOR_EACH_TRACEE(tracee, self) {
    if (tracee->state == MP_TRACEE_STOPPED && (!is_chosen || is_chosen(tracee)))
      mp_tracee_release(tracee);
  }
}

void mp_stopper_release_all(struct mp_stopper *self, int64_t deadline) {
  for (;; mp_tracee_await_event()) {
    const size_t running = mp_stopper_poll(self);
    mp_stopper_release_some(self, NULL);
    if (!running || mp_stopper_now() > deadline)
      break;
  }
  for (; self->first; self->first = self->first->next)
    self->first->is_listed = false;
}
