// Lets the interposer of syscall() handle the exec calls like their libc functions in
// process_ends.c.
#pragma once

#include "interpose/mapping_functions.h"

// Makes the system call SYS_execve or SYS_execveat through `call`, with a dump before it.
long mp_exec_call(mp_any_call *call, long number, int folder, const char *path,
                  char *const *arguments, char *const *variables, int flags);
