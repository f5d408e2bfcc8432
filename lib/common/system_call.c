#include "common/system_call.h"

long mp_system_call(long number, long first, long second, long third, long fourth, long fifth,
                    long sixth) {
  const long arguments[] = {first, second, third, fourth, fifth, sixth};
  if (MP_UNLIKELY(MP_LOAD(mp_filters)) && !mp_sandbox_allows(number, arguments))
    return -ENOSYS;
  register long r10 __asm__("r10") = fourth;
  register long r8 __asm__("r8") = fifth;
  register long r9 __asm__("r9") = sixth;
  __asm__ volatile("syscall"
                   : "+a"(number)
                   : "D"(first), "S"(second), "d"(third), "r"(r10), "r"(r8), "r"(r9)
                   : "rcx", "r11", "memory");
  return number;
}
