#include "cli/large_stack.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <ucontext.h>

enum { STACK_SIZE = 8 << 20, GUARD_SIZE = 1 << 20 };

// makecontext() cannot pass pointers, so the arguments and the result go through here.
static struct {
  int (*function)(int, char **);
  int count, result;
  char **arguments;
} call;

static void make_call(void) { call.result = call.function(call.count, call.arguments); }

static void enlarge_thread_stacks(void) {
  pthread_attr_t defaults;
  if (pthread_getattr_default_np(&defaults))
    return;
  pthread_attr_setstacksize(&defaults, STACK_SIZE);
  pthread_setattr_default_np(&defaults);
  pthread_attr_destroy(&defaults);
}

int call_with_large_stack(int (*function)(int, char **), int count, char **arguments) {
  static ucontext_t caller, callee;
  struct rlimit limit;
  if (getrlimit(RLIMIT_STACK, &limit) || limit.rlim_cur >= STACK_SIZE)
    return function(count, arguments);
  enlarge_thread_stacks();
  char *guard = mmap(NULL, GUARD_SIZE + STACK_SIZE, PROT_NONE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
  if (guard == MAP_FAILED || mprotect(guard + GUARD_SIZE, STACK_SIZE, PROT_READ | PROT_WRITE))
    return function(count, arguments);
  call.function = function;
  call.count = count;
  call.arguments = arguments;
  getcontext(&callee);
  callee.uc_stack = (stack_t){.ss_sp = guard + GUARD_SIZE, .ss_size = STACK_SIZE};
  callee.uc_link = &caller;
  makecontext(&callee, make_call, 0);
  swapcontext(&caller, &callee);
  return call.result;
}
