#include "attach/remote_call.h"

#include "attach/borrowing.h"
#include "attach/stub.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

// Microseconds. If the borrowed thread makes no system call for STALL_TIMEOUT, it is probably
// spinning on a lock of a stopped thread, so the others are released. The delay between attempts
// starts small, since the obstacle is usually brief, and grows.
enum { STALL_TIMEOUT = 200 * 1000, FIRST_RETRY_DELAY = 2 * 1000 };

struct call_in_progress {
  struct target *target;
  const struct remote_request *request;
  GError **error;
  int64_t began;
  struct mp_tracee *tracee; // The borrowed thread.
  struct stub_frame frame;
  uint64_t frame_address;
};

// Called when openat() has failed. If the loader tried the stub's fake path, writes the runtime
// into the stub's memfd and makes that descriptor the call's result. The loader will close the
// descriptor, so the stub is first told not to.
static void supply_runtime(struct call_in_progress *self) {
  const struct process_image *image = &self->target->live.image;
  const uint64_t place = self->frame_address + offsetof(struct stub_frame, descriptor);
  struct mp_stopped_state state = self->tracee->stopped;
  char path[sizeof self->frame.path];
  if (!image_read(image, state.call.arguments[1], path, strlen(self->frame.path) + 1) ||
      strncmp(path, self->frame.path, sizeof path) != 0 ||
      !image_read(image, place, &MP_STOPPED_RESULT(&state), sizeof(uint64_t)))
    return;
  size_t size = 0;
  const char *bytes = elf_rawfile(self->request->runtime->elf, &size);
  const int file = live_image_copy_descriptor(&self->target->live, self->tracee->id,
                                              (int)MP_STOPPED_RESULT(&state));
  if (fcntl(file, F_GET_SEALS) >= 0 && pwrite(file, bytes, size, 0) == (ssize_t)size &&
      image_write(image, place, &(int64_t){-1}, sizeof(int64_t)))
    mp_tracee_set_state(self->tracee, &state);
  close(file);
}

// Called when socketpair() has succeeded: the runtime now expects the ledger on that socket.
static void supply_ledger(struct call_in_progress *self) {
  int ends[2], domain = 0;
  if (!self->request->hand_over ||
      !image_read(&self->target->live.image, self->tracee->stopped.call.arguments[3], ends,
                  sizeof ends))
    return;
  const int socket = live_image_copy_descriptor(&self->target->live, self->tracee->id, ends[1]);
  if (!getsockopt(socket, SOL_SOCKET, SO_DOMAIN, &domain, &(socklen_t){sizeof domain}) &&
      domain == AF_UNIX)
    self->request->hand_over(self->request->context, socket);
  close(socket);
}

static bool may_hold_lock(const struct mp_tracee *thread) {
  return !is_waiting_without_locks(thread);
}

// If the borrowed thread is about to wait or yield, it may need a lock. So the stopped threads that
// may hold one are released first.
static bool run_to_next_call(struct call_in_progress *self, int64_t deadline) {
  const struct mp_system_call *call = &self->tracee->stopped.call;
  if (self->tracee->state == MP_TRACEE_AT_CALL && call->result == -ENOSYS &&
      (call->number == SYS_sched_yield || call->number == SYS_nanosleep ||
       call->number == SYS_clock_nanosleep ||
       (call->number == SYS_futex && (call->arguments[1] & FUTEX_CMD_MASK) != FUTEX_WAKE)))
    mp_stopper_release_some(self->target->live.image.threads, may_hold_lock);
  if (tracee_run_to_call(self->tracee, mp_stopper_now() + STALL_TIMEOUT))
    return true;
  mp_stopper_release_all(self->target->live.image.threads, mp_stopper_now() + ATTACH_TIMEOUT);
  return self->tracee->state == MP_TRACEE_RUNNING && mp_tracee_await_stop(self->tracee, deadline);
}

// Sends the borrowed thread into the stub, and traces it until the stub is done.
static bool follow(struct call_in_progress *self) {
  const struct mp_stopped_state own = self->tracee->stopped;
  const struct mp_system_call *call = &self->tracee->stopped.call;
  const struct process_image *image = &self->target->live.image;
  const int64_t deadline = mp_stopper_now() + ATTACH_TIMEOUT;
  if (!(self->frame_address = stub_enter(self->tracee, image, self->target->stub, &self->frame)))
    return FAILURE(self->error, "a thread of it has no room on its stack");
  while (!stub_is_done(self->tracee, self->target->stub)) {
    if (mp_stopper_now() > deadline || !run_to_next_call(self, deadline))
      return FAILURE(self->error, self->tracee->state == MP_TRACEE_UNTRACED
                                      ? "it has ended or called exec"
                                      : "its loader or allocator was busy for 10 s; try again");
    if (self->tracee->state != MP_TRACEE_AT_CALL || call->result == -ENOSYS)
      continue;
    if (call->number == SYS_openat && call->result < 0)
      supply_runtime(self);
    else if (call->number == SYS_socketpair && !call->result)
      supply_ledger(self);
  }
  char error_text[200] = "no reason given";
  struct stub_frame after = self->frame;
  image_read(image, self->frame_address, &after, sizeof after);
  if (after.error_text &&
      image->read(image, after.error_text, error_text, sizeof error_text - 1) < 0)
    *error_text = '\0';
  stub_go_back(self->tracee, &own, &self->frame, deadline);
  *self->request->call = after.call;
  return after.call.outcome != MP_OUTCOME_NONE ||
         FAILURE(self->error,
                 "it could not load the profiler (%s); it may have no descriptors to "
                 "spare, or a security policy against that",
                 error_text);
}

// A child that is forked during our dlopen() would inherit the loader's locks and half of its
// changes. So no other thread may run meanwhile, or be inside fork() already.
static bool stop_others(struct call_in_progress *self) {
  struct mp_stopper *threads = self->target->live.image.threads;
  if (!stop_threads(threads, self->tracee->id))
    return false;
  MP_FOR_EACH_TRACEE(thread, threads) {
    if (thread->state == MP_TRACEE_STOPPED && may_be_forking(self->target, thread))
      return false;
  }
  return is_loader_idle(self->target) && mp_stopper_none_has_woken(threads);
}

// A failure that sets no error means that another attempt may succeed.
static bool borrow_and_follow(void *context) {
  struct call_in_progress *self = context;
  if (!borrow_thread(self->target, self->frame.dlopen || self->frame.call.has_allocator_hooks,
                     self->began, &self->tracee, self->error))
    return false;
  const int64_t began = mp_stopper_now();
  const bool is_done = (!self->frame.dlopen || stop_others(self)) && follow(self);
  mp_tracee_release(self->tracee);
  release_threads(self->target->live.image.threads, began, &self->target->longest_stop);
  return is_done;
}

bool make_remote_call(struct target *target, const struct remote_request *request, GError **error) {
  GElf_Ehdr header;
  g_autoptr(GError) failure = NULL;
  struct call_in_progress self = {
      target, request, &failure, mp_stopper_now(),
      .frame = {.errno_location = target->errno_location,
                .dlerror = target->dlerror,
                .dlerror_state = target->dlerror_state,
                .entry = gelf_getehdr(request->runtime->elf, &header)->e_entry,
                .call = *request->call}};
  self.frame.call.outcome = MP_OUTCOME_NONE;
  g_snprintf(self.frame.path, sizeof self.frame.path, STUB_PATH_PREFIX "libmemprof-%.16s.so",
             request->runtime->build_id);
  if (request->hand_over)
    self.frame.dlopen = target->dlopen;
  else
    self.frame.entry = request->call->entry;
  live_image_refresh(&target->live);
  const int64_t deadline = self.began + ATTACH_TIMEOUT;
  for (int64_t delay = FIRST_RETRY_DELAY; !failure && mp_stopper_now() < deadline;
       delay += delay / 8) {
    if ((!self.frame.dlopen ||
         await_stoppable_threads(target->live.image.threads, deadline, &failure)) &&
        with_tracer(borrow_and_follow, &self))
      return true;
    g_usleep((gulong)delay);
  }
  return failure
             ? FAILURE(error, "%s", failure->message)
             : FAILURE(error, GAVE_UP, "a thread was forking, in the loader or not safe to stop");
}
