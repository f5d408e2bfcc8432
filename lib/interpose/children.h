// Lets the interposer of syscall() handle the wait calls like their libc functions in children.c.
#pragma once

#include "interpose/mapping_functions.h"

// Makes the system call SYS_wait4 or SYS_waitid through `call`, and records the child that it
// reaps.
long mp_wait_call(mp_any_call *call, long number, long first, long second, long third, long fourth,
                  long fifth);
