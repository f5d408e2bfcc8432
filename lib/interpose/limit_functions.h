// The calls that limit or lock a process's memory, which must not count ours.
#pragma once

#include "base/compiler.h"

// For syscall(). Returns false if the call is none of them, or is to be passed on as it is.
// Otherwise `*result` and errno are as libc would leave them.
bool mp_limit_call(long number, const long arguments[4], long *result);
