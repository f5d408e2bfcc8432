// For the interposer of syscall().
#pragma once

#include "interpose/mapping_functions.h"

// Makes and follows SYS_wait4 or SYS_waitid.
long mp_wait_call(mp_any_call *call, long number, long first, long second, long third, long fourth,
                  long fifth);
