#include "runtime/helper_process.h"

#include "os/system_call.h"
#include "runtime/missing_processes.h"

#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

// A debugger would take a traced helper for a thread of the program.
enum { CLONE_FLAGS = CLONE_VM | CLONE_UNTRACED };

bool mp_helper_start(struct mp_helper *helper, int (*function)(void *), void *argument) {
  if (!mp_sandbox_allows(SYS_clone, (long[6]){CLONE_FLAGS}) || !mp_sandbox_allows(SYS_wait4, NULL))
    return false;
  int saved_errno = errno;
  helper->process = clone(function, helper->stack + sizeof helper->stack, CLONE_FLAGS, argument);
  errno = saved_errno;
  return helper->process >= 0;
}

int mp_helper_finish(struct mp_helper *helper) {
  int status = 0;
  mp_missing_before_reaping();
  long result = MP_SYSTEM(wait4, helper->process, &status, __WALL, NULL);
  mp_missing_after_reaping();
  return result >= 0 && WIFEXITED(status) ? WEXITSTATUS(status) : ECHILD;
}

void mp_helper_close_descriptors(void) {
  for (int descriptor = 0; descriptor < 8; descriptor++)
    if (descriptor != STDERR_FILENO)
      MP_SYSTEM(close, descriptor);
}

static int call_with_descriptors(void *function) {
  mp_helper_close_descriptors();
  return ((int (*)(void))function)();
}

int mp_helper_retry(struct mp_helper *helper, int (*function)(void)) {
  return mp_helper_start(helper, call_with_descriptors, function) ? mp_helper_finish(helper)
                                                                  : EMFILE;
}
