// Makes system calls without libc, which would set errno, act on thread cancellation and pass
// through the functions that we interpose. A result from -4095 to -1 is a negated errno value.
//
// A call that the program's seccomp filters forbid is not made, and returns -ENOSYS. List every
// call that a runtime makes in docs/reference/sandboxes.md. A test checks that.
#pragma once

#include "os/newer_kernels.h"
#include "os/sandbox.h"

#include <errno.h>
#include <sys/syscall.h>

long mp_system_call(long number, long first, long second, long third, long fourth, long fifth,
                    long sixth);

// MP_SYSTEM(close, descriptor): takes up to six arguments of any integer or pointer type.
#define MP_SYSTEM(...) MP_SYSTEM_PADDED(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define MP_SYSTEM_PADDED(name, first, second, third, fourth, fifth, sixth, ...)                    \
  mp_system_call(SYS_##name, (long)(first), (long)(second), (long)(third), (long)(fourth),         \
                 (long)(fifth), (long)(sixth))

static inline bool mp_system_failed(long result) { return result < 0 && result > -4096; }
