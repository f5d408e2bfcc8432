#include "attach/remote_call.h"

#include "attach/borrowing.h"
#include "attach/stopping.h"
#include "attach/stub.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

// Microseconds: how long the other threads stay stopped while the borrowed one makes no progress,
// and the rest between attempts.
enum { STALL_PATIENCE = 200 * 1000, REST = 2 * 1000 };

struct visiting {
  struct target *target;
  struct errand *errand;
  GError **error;
  gint64 began;
  struct tracee tracee;
  struct stopped_threads others;
  struct stub_frame frame;
  uint64_t frame_address;
};

static int copy_descriptor(const struct visiting *self, int number) {
  return copy_descriptor_of(&self->target->process.watch, self->tracee.id, number);
}

// The loader will close it, so the stub is told not to before the loader gets it.
static void supply_runtime(struct visiting *self) {
  const struct address_space *space = &self->target->process.space;
  const uint64_t place = self->frame_address + offsetof(struct stub_frame, descriptor);
  struct mp_stopped_state state = self->tracee.stopped;
  char path[sizeof self->frame.path];
  if (!memory_read(space, state.call.arguments[1], path, strlen(self->frame.path) + 1) ||
      strncmp(path, self->frame.path, sizeof path) != 0 ||
      !memory_read(space, place, &MP_STOPPED_RESULT(&state), sizeof(uint64_t)))
    return;
  size_t size = 0;
  const char *bytes = elf_rawfile(self->errand->runtime->elf, &size);
  const int file = copy_descriptor(self, (int)MP_STOPPED_RESULT(&state));
  if (fcntl(file, F_GET_SEALS) >= 0 && pwrite(file, bytes, size, 0) == (ssize_t)size &&
      memory_write(space, place, &(int64_t){-1}, sizeof(int64_t)))
    tracee_set_state(&self->tracee, &state);
  close(file);
}

static void supply_ledger(struct visiting *self) {
  int ends[2], domain = 0;
  if (!self->errand->hand_over ||
      !memory_read(&self->target->process.space, self->tracee.stopped.call.arguments[3], ends,
                   sizeof ends))
    return;
  const int socket = copy_descriptor(self, ends[1]);
  if (!getsockopt(socket, SOL_SOCKET, SO_DOMAIN, &domain, &(socklen_t){sizeof domain}) &&
      domain == AF_UNIX)
    self->errand->hand_over(self->errand->context, socket);
  close(socket);
}

static bool may_hold_lock(const struct tracee *thread) { return !is_waiting_without_locks(thread); }

// It may need a lock that one of the stopped threads holds.
static bool run_to_next_call(struct visiting *self, gint64 deadline) {
  const struct mp_system_call *call = &self->tracee.stopped.call;
  if (self->tracee.state == TRACEE_AT_CALL && call->result == -ENOSYS &&
      (call->number == SYS_sched_yield || call->number == SYS_nanosleep ||
       call->number == SYS_clock_nanosleep ||
       (call->number == SYS_futex && (call->arguments[1] & FUTEX_CMD_MASK) != FUTEX_WAKE)))
    threads_release_some(&self->others, may_hold_lock);
  if (tracee_run_to_call(&self->tracee, g_get_monotonic_time() + STALL_PATIENCE))
    return true;
  threads_release(&self->others);
  return self->tracee.state == TRACEE_RUNNING && tracee_await_stop(&self->tracee, deadline);
}

static bool follow(struct visiting *self) {
  const struct mp_stopped_state own = self->tracee.stopped;
  const struct mp_system_call *call = &self->tracee.stopped.call;
  const struct address_space *space = &self->target->process.space;
  const gint64 deadline = g_get_monotonic_time() + TRACING_PATIENCE;
  if (!(self->frame_address = stub_enter(&self->tracee, space, self->target->stub, &self->frame)))
    return FAILURE(self->error, "a thread of it has no room on its stack");
  while (!stub_is_done(&self->tracee, self->target->stub)) {
    if (g_get_monotonic_time() > deadline || !run_to_next_call(self, deadline))
      return FAILURE(self->error, self->tracee.state == TRACEE_GONE
                                      ? "it has ended or called exec"
                                      : "its loader or allocator was busy for 10 s; try again");
    if (self->tracee.state != TRACEE_AT_CALL || call->result == -ENOSYS)
      continue;
    if (call->number == SYS_openat && call->result < 0)
      supply_runtime(self);
    else if (call->number == SYS_socketpair && !call->result)
      supply_ledger(self);
  }
  char complaint[200] = "no reason given";
  struct stub_frame after = self->frame;
  memory_read(space, self->frame_address, &after, sizeof after);
  if (after.complaint &&
      pread(space->memory, complaint, sizeof complaint - 1, (off_t)after.complaint) < 0)
    *complaint = '\0';
  stub_go_back(&self->tracee, &own, &self->frame, deadline);
  self->errand->visit = after.visit;
  return after.visit.outcome != MP_OUTCOME_NONE ||
         FAILURE(self->error,
                 "it could not load the profiler (%s); it may have no descriptors to "
                 "spare, or a security policy against that",
                 complaint);
}

// A child that was forked while the loader works would inherit its locks and half of its changes.
// So no other thread runs meanwhile.
static bool stop_others(struct visiting *self) {
  if (!threads_stop(&self->others, &self->target->process, self->tracee.id))
    return false;
  FOR_EACH_TRACEE(thread, &self->others) {
    if (thread->state == TRACEE_STOPPED && may_be_forking(self->target, thread))
      return false;
  }
  return is_loader_idle(self->target) && threads_have_kept_waiting(&self->others);
}

// Without an error, a failure means that another attempt may do.
static bool borrow_and_follow(void *context) {
  struct visiting *self = context;
  if (!borrow_thread(self->target, self->frame.dlopen || self->frame.visit.has_allocator_hooks,
                     self->began, &self->tracee, self->error))
    return false;
  const gint64 began = g_get_monotonic_time();
  const bool is_done = (!self->frame.dlopen || stop_others(self)) && follow(self);
  tracee_release(&self->tracee);
  threads_release_some(&self->others, NULL);
  self->target->longest_stop = MAX(self->target->longest_stop, g_get_monotonic_time() - began);
  threads_release(&self->others);
  return is_done;
}

bool make_remote_call(struct target *target, struct errand *errand, GError **error) {
  GElf_Ehdr header;
  g_autoptr(GError) failure = NULL;
  struct visiting self = {target, errand, &failure, g_get_monotonic_time(),
                          .frame = {.errno_location = target->errno_location,
                                    .dlerror = target->dlerror,
                                    .dlerror_state = target->dlerror_state,
                                    .entry = gelf_getehdr(errand->runtime->elf, &header)->e_entry,
                                    .visit = errand->visit}};
  self.frame.visit.outcome = MP_OUTCOME_NONE;
  g_snprintf(self.frame.path, sizeof self.frame.path, STUB_PATH_PREFIX "libmemprof-%.16s.so",
             errand->runtime->build_id);
  if (errand->visit.operation == MP_REMOTE_START)
    self.frame.dlopen = target->dlopen;
  else
    self.frame.entry = errand->visit.entry;
  address_space_update(&target->process.space);
  const gint64 deadline = self.began + TRACING_PATIENCE;
  for (gint64 rest = REST; !failure && g_get_monotonic_time() < deadline; rest += rest / 8) {
    if ((!self.frame.dlopen || await_stoppable_threads(&target->process, deadline, &failure)) &&
        with_tracer(borrow_and_follow, &self))
      return true;
    g_usleep((gulong)rest);
  }
  return failure
             ? FAILURE(error, "%s", failure->message)
             : FAILURE(error, GAVE_UP, "a thread was forking, in the loader or not safe to stop");
}
