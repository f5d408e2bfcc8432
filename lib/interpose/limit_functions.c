#include "interpose/limit_functions.h"

#include "loader/next_symbol.h"
#include "os/mapping.h"
#include "os/memory_limits.h"
#include "os/system_call.h"
#include "runtime/memory_locks.h"
#include "runtime/start.h"

static bool finish(long error, long *result) {
  if (error)
    errno = (int)-error;
  *result = error ? -1 : 0;
  return true;
}

// The kernel is left to reject a bad pointer.
static bool change_limit(long process, long resource, long wanted, long old, long *result) {
  return mp_limits_cover((int)process, (int)resource) &&
         (!wanted || mp_is_readable((uintptr_t)wanted)) &&
         (!old || mp_is_readable((uintptr_t)old)) &&
         finish(
             mp_limits_change((int)resource, (const struct rlimit *)wanted, (struct rlimit *)old),
             result);
}

bool mp_limit_call(long number, const long arguments[4], long *result) {
  const long first = arguments[0], second = arguments[1];
  switch (number) {
  case SYS_getrlimit:
    return second && change_limit(0, first, 0, second, result);
  case SYS_setrlimit:
    return second && change_limit(0, first, second, 0, result);
  case SYS_prlimit64:
    return change_limit(first, second, arguments[2], arguments[3], result);
  case SYS_mlockall:
    return mp_runtime_started && mp_sandbox_allows(number, (long[6]){first}) &&
           finish(mp_lock_all_memory((int)first), result);
  case SYS_munlockall:
    return mp_runtime_started && mp_sandbox_allows(number, NULL) &&
           finish(mp_unlock_all_memory(), result);
  default:
    return false;
  }
}

// The C names differ from the symbols, whose declarations vary in their types. Unused arguments are
// harmless in this calling convention.
#define DEFINE(name, call)                                                                         \
  MP_INTERPOSER int interposed_##name(long, long, long, long) __asm__(#name);                      \
  int interposed_##name(long first, long second, long third, long fourth) {                        \
    long result;                                                                                   \
    return mp_limit_call(SYS_##call, (long[]){first, second, third, fourth}, &result)              \
               ? (int)result                                                                       \
               : MP_NEXT_AS(int (*)(long, long, long, long), #name)(first, second, third, fourth); \
  }
DEFINE(getrlimit, getrlimit)
DEFINE(getrlimit64, getrlimit)
DEFINE(setrlimit, setrlimit)
DEFINE(setrlimit64, setrlimit)
DEFINE(prlimit, prlimit64)
DEFINE(prlimit64, prlimit64)
DEFINE(mlockall, mlockall)
DEFINE(munlockall, munlockall)
