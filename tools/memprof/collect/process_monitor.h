// What can be learnt of a process from outside it: its resident size over time, and how it ended.
//
// Invariant: it stays with the process that it was opened for, even if the id is used again.
// Ownership: one thread.
#pragma once

#include "os/process.h"

#include <glib.h>
#include <memprof/extension_format.h>
#include <stdbool.h>
#include <sys/types.h>

struct process_monitor {
  pid_t id;
  int handle, folder; // A pidfd, and its folder in /proc. One of them may be -1.
  char thread[32];    // What leads from there to a thread that is alive.
  uint64_t peak_resident_size;
  GArray *readings;
  int program; // The file that it runs, by O_PATH, or -1. Its path may be given to another.
};

bool monitor_open(struct process_monitor *monitor, pid_t id);
void monitor_close(struct process_monitor *monitor);

// Of pid_t, the main thread first. `folder` is a process's in /proc.
GArray *list_threads(int folder);

// A number from its status file, or 0.
uint64_t monitor_status(const struct process_monitor *monitor, const char *field);

// The id by which it knows itself, which differs from `id` in another PID namespace.
pid_t monitor_own_id(const struct process_monitor *monitor);

// The same from the text of a status file, for a thread too. 0 if the text does not say.
pid_t innermost_id(const char *status);

// A call that has been moved, or a borrowed thread's return, would not match it.
bool monitor_has_shadow_stack(const struct process_monitor *monitor);

// The number of seccomp filters in the text of a status file. Before Linux 5.9 it is at most 1.
uint64_t count_filters(const char *status);

// The number of seccomp filters of the thread that has most.
uint64_t monitor_most_filters(const struct process_monitor *monitor);

// Takes a reading, at a time in milliseconds. Returns false if there is none to be had.
// `status` gets the text of the status file.
bool monitor_poll_rss(struct process_monitor *monitor, uint64_t now,
                      char status[MP_STATUS_CAPACITY]);

void monitor_thread_status(const struct process_monitor *monitor, pid_t id,
                           char status[MP_STATUS_CAPACITY]);

// Gives each moment the reading nearest to it.
void monitor_fill_in(const struct process_monitor *monitor, struct memprof_moment *moments,
                     size_t count);

// Returns whether all its threads have ended. It needs no pidfd.
bool monitor_await_end(const struct process_monitor *monitor, int milliseconds);

// For one that has ended: as from waitpid(), or -1 if the kernel does not say.
int monitor_wait_status(const struct process_monitor *monitor);
