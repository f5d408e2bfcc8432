// Has the last profile written at exit() and quick_exit(), after all of the program's handlers and
// destructors.
//
// Invariant: if other threads were stopped for it, the process ends right from our handler, after
//            the flush that exit() would have made. No handler of the program's is skipped by that:
//            if one may have been registered before ours, the threads and exit() go on instead.
#pragma once

#include <stdbool.h>

// `is_before_main` means that libc has not yet registered the handler that runs destructors.
void mp_exit_handlers_start(bool is_before_main);

// For _exit(). Writes the profile, and leaves no other thread running if they were stopped for it.
// Returns what mp_dump() did.
int mp_dump_before_exiting_now(int status);
