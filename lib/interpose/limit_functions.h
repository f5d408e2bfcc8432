// Interposes getrlimit(), setrlimit(), prlimit() and mlockall(), so that the profiler's memory does
// not count against the program's limits.
#pragma once

#include "base/compiler.h"

// Handles one of those calls by its system call number. Returns false if the caller should pass the
// call on unchanged. Otherwise it sets `*result` and errno as libc would.
bool mp_limit_call(long number, const long arguments[4], long *result);
