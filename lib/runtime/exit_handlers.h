// Has the last profile written at exit() and quick_exit(), after all of the program's handlers and
// destructors.
//
// Invariant: if other threads were stopped for it, the process ends right from our handler, after
//            the flush that exit() would have made. No handler of the program's is skipped by that.
#pragma once

#include <stdbool.h>

// `is_first` means that the program has not run yet, and so has registered no handler.
void mp_exit_handlers_start(bool is_first);

// For _exit(). Writes the profile, and leaves no other thread running if they were stopped for it.
// Returns what mp_dump() did.
int mp_dump_before_exiting_now(int status);
