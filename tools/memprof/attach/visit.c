#include "attach/visit.h"

#include "attach/borrowing.h"
#include "attach/stub.h"
#include "common/process.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { PATIENCE = 10 * G_USEC_PER_SEC, SLOW_THREAD_TRIES = 100, PIDFD_FOR_THREAD = O_EXCL };

struct visiting {
  struct target *target;
  struct errand *errand;
  GError **error;
  struct tracee tracee;
  struct stub_frame frame;
  uint64_t frame_address;
};

// A main thread that has ended has no descriptors.
static int copy_descriptor(const struct visiting *self, int number) {
  int copy = (int)syscall(SYS_pidfd_getfd, self->target->outside.handle, number, 0);
  const int thread =
      copy < 0 ? (int)syscall(SYS_pidfd_open, self->tracee.id, PIDFD_FOR_THREAD) : -1;
  if (thread >= 0) {
    copy = (int)syscall(SYS_pidfd_getfd, thread, number, 0);
    close(thread);
  }
  return copy;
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

static bool follow(struct visiting *self) {
  const struct mp_stopped_state own = self->tracee.stopped;
  const struct mp_system_call *call = &self->tracee.stopped.call;
  const struct address_space *space = &self->target->process.space;
  const gint64 deadline = g_get_monotonic_time() + PATIENCE;
  if (!(self->frame_address = stub_enter(&self->tracee, space, self->target->stub, &self->frame)))
    return FAILURE(self->error, "a thread of it has no room on its stack");
  // It queues for a CPU after each of its system calls, behind every thread that is busy.
  self->frame.is_ahead = self->frame.is_ahead && put_ahead(self->tracee.id, true);
  while (!stub_is_done(&self->tracee, self->target->stub)) {
    if (g_get_monotonic_time() > deadline || !tracee_run_to_call(&self->tracee, deadline))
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

static bool borrow_and_follow(void *context) {
  struct visiting *self = context;
  if (!borrow_thread(self->target, self->frame.dlopen || self->frame.visit.has_allocator_hooks,
                     &self->tracee, self->error))
    return false;
  const gint64 began = g_get_monotonic_time();
  char status[OUTSIDE_FILE_LIMIT];
  outside_thread_status(&self->target->outside, self->tracee.id, status);
  self->frame.is_ahead =
      !mp_status_number(status, "Seccomp") && sched_getscheduler(self->tracee.id) == SCHED_OTHER;
  const bool is_done = follow(self);
  tracee_release(&self->tracee);
  self->target->longest_stop = MAX(self->target->longest_stop, g_get_monotonic_time() - began);
  return is_done;
}

bool visit_target(struct target *target, struct errand *errand, GError **error) {
  GElf_Ehdr header;
  g_autoptr(GError) failure = NULL;
  struct visiting self = {target, errand, &failure,
                          .frame = {.errno_location = target->errno_location,
                                    .dlerror = target->dlerror,
                                    .entry = gelf_getehdr(errand->runtime->elf, &header)->e_entry,
                                    .visit = errand->visit}};
  self.frame.visit.outcome = MP_OUTCOME_NONE;
  g_snprintf(self.frame.path, sizeof self.frame.path, STUB_PATH_PREFIX "libmemprof-%.16s.so",
             errand->runtime->build_id);
  if (errand->visit.errand == MP_ERRAND_START)
    self.frame.dlopen = target->dlopen;
  else
    self.frame.entry = errand->visit.entry;
  address_space_update(&target->process.space);
  for (int tries = 0; !failure && tries < SLOW_THREAD_TRIES; tries++)
    if (with_tracer(borrow_and_follow, &self))
      return true;
  return FAILURE(error, "%s",
                 failure ? failure->message
                         : "a thread of it does not stop, as when it waits for a disk; try again");
}
