// System calls without libc, which would set errno, act on thread cancellation and pass through
// the functions that we interpose. A result from -4095 to -1 is a negated errno value.
#pragma once

#include "common/compiler.h"

#include <sys/syscall.h>

static inline long mp_system_call(long number, long first, long second, long third, long fourth,
                                  long fifth, long sixth) {
  register long r10 __asm__("r10") = fourth;
  register long r8 __asm__("r8") = fifth;
  register long r9 __asm__("r9") = sixth;
  __asm__ volatile("syscall"
                   : "+a"(number)
                   : "D"(first), "S"(second), "d"(third), "r"(r10), "r"(r8), "r"(r9)
                   : "rcx", "r11", "memory");
  return number;
}

// MP_SYSTEM(close, descriptor): takes up to six arguments of any integer or pointer type.
#define MP_SYSTEM(...) MP_SYSTEM_PADDED(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define MP_SYSTEM_PADDED(name, first, second, third, fourth, fifth, sixth, ...)                    \
  mp_system_call(SYS_##name, (long)(first), (long)(second), (long)(third), (long)(fourth),         \
                 (long)(fifth), (long)(sixth))

static inline bool mp_system_failed(long result) { return result < 0 && result > -4096; }
