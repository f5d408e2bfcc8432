// Writes the final profile at exit() and quick_exit(), after all of the program's handlers and
// destructors.
//
// Invariant: if the leak scan has stopped other threads, our handler flushes stdio and ends the
//            process itself, so that those threads never run again. That skips none of the
//            program's handlers: if one may have been registered before ours, the threads are
//            resumed and exit() continues instead.
#pragma once

#include <stdbool.h>

// Registers the handlers. `is_before_main` means that libc has not yet registered its own handler,
// which runs the destructors.
void mp_exit_handlers_start(bool is_before_main);

// Writes the final profile for _exit(). Threads that the leak scan has stopped stay stopped.
// Returns the result of mp_dump().
int mp_dump_before_exiting_now(int status);
