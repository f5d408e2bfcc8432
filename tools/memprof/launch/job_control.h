// What a shell's job control needs of us, since it sees us and not the command.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

// Whether no thread of the process is running or waiting, and some is stopped. True if unknown.
bool job_is_stopped(pid_t id);

// Whether the command has made a process group of its own, as an interactive shell does, where
// without us it would have been leading the job's group already.
bool job_has_left_group(pid_t command);

// If so, and if our group has the terminal, gives that to the command's and returns true.
bool job_pass_terminal(pid_t command);

// Stops this process with that signal, and returns once it is continued. Signals must be blocked.
void job_stop_like(int number);
