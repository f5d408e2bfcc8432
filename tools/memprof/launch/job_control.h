// Helpers for job control. The shell sees the tool as the job, so the tool must mirror the
// command's stops and pass the terminal on.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

// Whether the process is stopped, judged by its first live thread. True if /proc does not have it.
bool job_is_stopped(pid_t id);

// Whether the command has made its own process group, as an interactive shell does, while we lead
// the job's group. Without us, it would have been that group's leader already.
bool job_has_left_group(pid_t command);

// If the command has left the group and our group has the terminal, gives the terminal to the
// command's group and returns true.
bool job_pass_terminal(pid_t command);

// Stops this process with that signal, and returns once it is continued. Signals must be blocked.
void job_stop_like(int number);
