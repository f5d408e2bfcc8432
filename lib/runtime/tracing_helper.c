#include "runtime/tracing_helper.h"

#include "base/bytes.h"
#include "os/mapping.h"
#include "os/system_call.h"
#include "runtime/helper_process.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <signal.h>
#include <sys/wait.h>
#include <time.h>

// Milliseconds. The threads stay stopped for up to PROFILE_TIMEOUT, which is ample for writing a
// large profile. Taking a free lock is instant, so LOCK_TIMEOUT without progress suggests that a
// stopped thread holds one. The caller checks every HELPER_CHECK_PERIOD whether the helper has
// died.
enum { PROFILE_TIMEOUT = 20 * 1000, LOCK_TIMEOUT = 100, HELPER_CHECK_PERIOD = 20 };

enum order { WAIT, RUN_JOB, EXPECT_LOCKS, PARK, RELEASE };

struct tracer {
  struct mp_threads *callers, own; // The helper copies them, since the caller frees its own.
  void (*job)(void *context);
  void *context;
  uint32_t order;   // A futex. The caller's store releases, and the helper's load acquires.
  uint32_t is_done; // A futex. The helper's store releases, and the caller's load acquires.
  struct mp_helper helper;
};

long mp_program_tracer;
static struct tracer *lingering; // A helper that outlives its job. Only `exiting_thread` uses it.
static int exiting_thread;

static void announce(uint32_t *word, uint32_t value) {
  MP_RELEASE(*word, value);
  MP_SYSTEM(futex, word, FUTEX_WAKE_PRIVATE, 1);
}

// Waits on a futex. Returns false if `*word` is still `value` after that time.
static bool await_change(uint32_t *word, uint32_t value, long milliseconds) {
  const struct timespec time = {milliseconds / 1000, milliseconds % 1000 * 1000 * 1000};
  for (long result = 0; MP_ACQUIRE(*word) == value;
       result = MP_SYSTEM(futex, word, FUTEX_WAIT_PRIVATE, value, &time))
    if (result < 0 && result != -EINTR && result != -EAGAIN)
      return false;
  return true;
}

// Closes the helper's inherited descriptors only if it cannot open a few more. The stopper needs
// them to find out what the threads wait for.
static void make_room_for_descriptors(void) {
  long spare[4];
  for (size_t index = 0; index < MP_COUNT(spare); index++)
    spare[index] = MP_SYSTEM(openat, AT_FDCWD, "/", O_PATH);
  for (size_t index = 0; index < MP_COUNT(spare); index++)
    MP_SYSTEM(close, spare[index]);
  if (spare[MP_COUNT(spare) - 1] < 0)
    mp_helper_close_descriptors();
}

static int run_in_helper(void *context) {
  struct tracer *self = context;
  MP_SYSTEM(prctl, PR_SET_PDEATHSIG, SIGKILL);
  make_room_for_descriptors();
  if (MP_SYSTEM(getppid) !=
      // The process has died, or the helper is in a new pid namespace.
      self->callers->stopper.process)
    return 0;
  while (!await_change(&self->order, WAIT, PROFILE_TIMEOUT)) {
  }
  self->job(self->context);
  mp_move(&self->own, self->callers, sizeof self->own);
  if (self->own.is_process_ending) {
    announce(&self->is_done, true);
    if (await_change(&self->order, RUN_JOB, PROFILE_TIMEOUT))
      await_change(&self->order, EXPECT_LOCKS, LOCK_TIMEOUT);
    if (MP_ACQUIRE(self->order) == PARK)
      mp_threads_park(&self->own);
  }
  mp_threads_release(&self->own);
  return 0;
}

// Waits for the job. Returns true if the helper lives on, and false if it has exited and been
// reaped.
static bool await_job(struct tracer *self) {
  if (!self->callers->is_process_ending)
    return mp_helper_finish(&self->helper), false;
  while (!await_change(&self->is_done, false, HELPER_CHECK_PERIOD))
    if (MP_SYSTEM(wait4, self->helper.process, NULL, __WALL | WNOHANG, NULL))
      return false;
  return true;
}

// The Yama security module lets only an ancestor trace a process, unless the process names its
// tracer.
void mp_tracing_helper_run(struct mp_threads *threads, void (*job)(void *), void *context) {
  mp_stopped_threads_release();
  struct tracer *self = mp_sandbox_allows(SYS_futex, NULL) && mp_sandbox_allows(SYS_waitid, NULL)
                            ? mp_map(sizeof *self, "memprof helper", MP_MAP_SPARSE)
                            : NULL;
  if (!self)
    return;
  self->callers = threads, self->job = job, self->context = context;
  bool lingers = false;
  if (mp_helper_start(&self->helper, run_in_helper, self)) {
    const bool has_named = MP_LOAD(mp_program_tracer) != (long)PR_SET_PTRACER_ANY &&
                           !MP_SYSTEM(prctl, PR_SET_PTRACER, self->helper.process);
    announce(&self->order, RUN_JOB);
    lingers = await_job(self);
    if (has_named)
      MP_SYSTEM(prctl, PR_SET_PTRACER, MP_LOAD(mp_program_tracer));
  }
  if (!lingers) {
    mp_unmap(self, sizeof *self);
    return;
  }
  lingering = self;
  MP_STORE(exiting_thread, threads->caller);
}

bool mp_stopped_threads_exist(void) {
  const int id = MP_LOAD(exiting_thread);
  return id && id == MP_SYSTEM(gettid);
}

void mp_stopped_threads_expect_locks(void) {
  if (mp_stopped_threads_exist())
    announce(&lingering->order, EXPECT_LOCKS);
}

static void end_helper(enum order order) {
  if (!mp_stopped_threads_exist())
    return;
  MP_STORE(exiting_thread, 0);
  announce(&lingering->order, order);
  mp_helper_finish(&lingering->helper);
}

void mp_stopped_threads_park(void) { end_helper(PARK); }
void mp_stopped_threads_release(void) { end_helper(RELEASE); }
