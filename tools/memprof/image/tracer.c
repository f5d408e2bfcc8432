#include "image/tracer.h"

#include "os/mapping.h"
#include "os/signal_mask.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define STACK_SIZE MP_MIB

struct tracer_job {
  int (*run)(void *context);
  void *context;
  pid_t parent;
};

// The tool may have been killed before the child could ask to die with it.
static int start_tracer(void *context) {
  const struct tracer_job *job = context;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  return getppid() == job->parent ? job->run(job->context) : 1;
}

bool run_in_tracer(int (*job)(void *context), void *context) {
  char *stack = mp_map(STACK_SIZE, "memprof tracer", 0);
  if (!stack)
    return false;
  int status = -1;
  const mp_signal_set mask = mp_signals_block(MP_ALL_SIGNALS);
  const int child = clone(start_tracer, stack + STACK_SIZE, CLONE_VM | CLONE_FILES | CLONE_VFORK,
                          &(struct tracer_job){job, context, getpid()});
  while (child > 0 && waitpid(child, &status, __WALL) < 0 && errno == EINTR) {
  }
  mp_signals_restore(mask);
  mp_unmap(stack, STACK_SIZE);
  return !status;
}
