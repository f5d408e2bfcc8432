// The calls by which a program changes what the runtime relies on.

#include "common/clock.h"
#include "common/next_symbol.h"

#include <sched.h>
#include <sys/syscall.h>

typedef long any_call(long, long, long, long, long, long, long);

MP_INTERPOSER int setns(int descriptor, int kinds) {
  uint64_t before = mp_clock_before_jump();
  int result = MP_NEXT(setns)(descriptor, kinds);
  if (!result && (!kinds || kinds & CLONE_NEWTIME))
    mp_clock_after_jump(before);
  return result;
}

// The C name differs from the symbol, whose declaration takes any number of arguments.
MP_INTERPOSER any_call interposed_syscall __asm__("syscall");
long interposed_syscall(long number, long first, long second, long third, long fourth, long fifth,
                        long sixth) {
  if (number == SYS_setns)
    return setns((int)first, (int)second);
  return MP_NEXT_AS(any_call *, "syscall")(number, first, second, third, fourth, fifth, sixth);
}
