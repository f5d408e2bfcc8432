// For the interposer of syscall().
#pragma once

#include "interpose/mapping_functions.h"

// Makes the system call execveat, or execve if that is `number`, with all that the other exec
// functions do around it.
long mp_exec_call(mp_any_call *call, long number, int folder, const char *path,
                  char *const *arguments, char *const *variables, int flags);
