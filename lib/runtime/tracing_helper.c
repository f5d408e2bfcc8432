#include "runtime/tracing_helper.h"

#include "os/mapping.h"
#include "os/system_call.h"
#include "runtime/helper_process.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <signal.h>
#include <sys/wait.h>
#include <time.h>

// Milliseconds for which the threads stay stopped: while the profile is written, and afterwards.
enum { PATIENCE_FOR_PROFILE = 20 * 1000, PATIENCE_FOR_LOCKS = 100, HELPER_CHECK_PERIOD = 20 };

enum order { WAIT, RUN_JOB, EXPECT_LOCKS, PARK, RELEASE };

struct tracer {
  struct mp_threads *lent, kept;
  void (*job)(void *context);
  void *context;
  uint32_t order;   // A futex. The caller's store releases, and the helper's load acquires.
  uint32_t is_done; // The same, the other way round.
  struct mp_helper helper;
};

long mp_program_tracer;
static struct tracer *lingering; // Only the thread whose id follows uses it.
static int exiting_thread;

static void announce(uint32_t *word, uint32_t value) {
  MP_RELEASE(*word, value);
  MP_SYSTEM(futex, word, FUTEX_WAKE_PRIVATE, 1);
}

// Returns false if it is still `value` after that time.
static bool await_change(uint32_t *word, uint32_t value, long milliseconds) {
  const struct timespec time = {milliseconds / 1000, milliseconds % 1000 * 1000 * 1000};
  for (long result = 0; MP_ACQUIRE(*word) == value;
       result = MP_SYSTEM(futex, word, FUTEX_WAIT_PRIVATE, value, &time))
    if (result < 0 && result != -EINTR && result != -EAGAIN)
      return false;
  return true;
}

// The descriptors that it would close may be needed to tell what the threads wait for.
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
  if (MP_SYSTEM(getppid) != self->lent->process) // It has died, or we are in a new namespace.
    return 0;
  while (!await_change(&self->order, WAIT, PATIENCE_FOR_PROFILE)) {
  }
  self->job(self->context);
  self->kept = *self->lent;
  if (self->kept.is_process_ending) {
    announce(&self->is_done, true);
    if (await_change(&self->order, RUN_JOB, PATIENCE_FOR_PROFILE))
      await_change(&self->order, EXPECT_LOCKS, PATIENCE_FOR_LOCKS);
    if (MP_ACQUIRE(self->order) == PARK)
      mp_threads_park(&self->kept);
  }
  mp_threads_let_go(&self->kept);
  return 0;
}

// Returns false if the helper has ended instead, and has been waited for.
static bool await_job(struct tracer *self) {
  if (!self->lent->is_process_ending)
    return mp_helper_finish(&self->helper), false;
  while (!await_change(&self->is_done, false, HELPER_CHECK_PERIOD))
    if (MP_SYSTEM(wait4, self->helper.process, NULL, __WALL | WNOHANG, NULL))
      return false;
  return true;
}

// Yama lets only an ancestor trace, unless the process names another.
void mp_tracing_helper_run(struct mp_threads *threads, void (*job)(void *), void *context) {
  mp_stopped_threads_release();
  struct tracer *self = mp_sandbox_allows(SYS_futex, NULL)
                            ? mp_map(sizeof *self, "memprof helper", MP_MAP_SPARSE)
                            : NULL;
  if (!self)
    return;
  self->lent = threads, self->job = job, self->context = context;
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
