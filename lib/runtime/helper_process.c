#include "runtime/helper_process.h"

#include "common/mapping.h"
#include "common/system_call.h"

#include <errno.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#define STACK_SIZE (64 * MP_KIB)

bool mp_helper_start(struct mp_helper *helper, int (*function)(void *), void *argument) {
  const bool is_allowed =
      mp_sandbox_allows(SYS_clone, (long[6]){CLONE_VM}) && mp_sandbox_allows(SYS_wait4, NULL);
  helper->stack = is_allowed ? mp_map(STACK_SIZE, "memprof helper stack", 0) : NULL;
  if (!helper->stack)
    return false;
  int saved_errno = errno;
  helper->process = clone(function, (char *)helper->stack + STACK_SIZE, CLONE_VM, argument);
  errno = saved_errno;
  if (helper->process < 0)
    mp_unmap(helper->stack, STACK_SIZE);
  return helper->process >= 0;
}

int mp_helper_finish(struct mp_helper *helper) {
  int status = 0;
  long result = MP_SYSTEM(wait4, helper->process, &status, __WALL, NULL);
  mp_unmap(helper->stack, STACK_SIZE);
  return result >= 0 && WIFEXITED(status) ? WEXITSTATUS(status) : ECHILD;
}

void mp_helper_close_descriptors(void) {
  for (int descriptor = 0; descriptor < 8; descriptor++)
    if (descriptor != STDERR_FILENO)
      MP_SYSTEM(close, descriptor);
}
