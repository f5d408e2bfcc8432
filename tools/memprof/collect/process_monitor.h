// Observes a process from outside, through /proc and a pidfd: its RSS over time, and how it ended.
//
// Invariant: a monitor keeps referring to the same process, even if its id is reused.
// Threads:   for use by one thread only.
#pragma once

#include "os/process.h"
#include "symbolize/perf_map.h"

#include <glib.h>
#include <memprof/extension_format.h>
#include <stdbool.h>
#include <sys/types.h>

struct process_monitor {
  pid_t id;
  int handle, folder; // A pidfd, and its folder in /proc. One of them may be -1.
  char thread[32];    // "" or "task/ID/": the path from `folder` to a living thread.
  uint64_t peak_resident_size;
  bool has_one_thread; // At the last poll.
  clockid_t clock;     // Of its CPU time, or 0.
  uint64_t cpu_time;   // Nanoseconds, at the last monitor_has_run().
  uint64_t filters;    // The seccomp filters of the thread that was polled.
  GArray *readings;    // The RSS polls so far.
  int program;         // An O_PATH descriptor of the executable, or -1. The path might be reused.
  struct perf_map perf_map; // Opened by the owner, and closed with the monitor.
};

bool monitor_open(struct process_monitor *monitor, pid_t id);
void monitor_close(struct process_monitor *monitor);

// Returns the thread ids as pid_t, the main thread first. `folder` is a process's folder in /proc.
GArray *list_threads(int folder);

// Returns a number from the process's status file, or 0.
uint64_t monitor_status(const struct process_monitor *monitor, const char *field);

// Returns the process's id in its own PID namespace, which may differ from `id`.
pid_t monitor_own_id(const struct process_monitor *monitor);

// Returns the id in the innermost PID namespace from the text of a status file, or 0 if it is
// absent.
pid_t innermost_id(const char *status);

// Whether the process has a hardware shadow stack. A call that is moved into a trampoline, or the
// return from a remote call, would violate it.
bool monitor_has_shadow_stack(const struct process_monitor *monitor);

// The number of seccomp filters in the text of a status file. Before Linux 5.9 it is at most 1.
uint64_t count_filters(const char *status);

// The number of seccomp filters of the thread that has most. Call it right after a poll.
uint64_t monitor_most_filters(const struct process_monitor *monitor);

// Reads the RSS, and stores it for time `now` in milliseconds. `status` gets the text of the status
// file. Returns false if the RSS cannot be read.
bool monitor_poll_rss(struct process_monitor *monitor, uint64_t now,
                      char status[MP_STATUS_CAPACITY]);

// Whether the process has used CPU time since the last call, or that is unknown. It costs far less
// than a poll. The kernel may take a timer tick to count the time of a running thread.
bool monitor_has_run(struct process_monitor *monitor);

// Stores the last RSS again for time `now`.
void monitor_repeat_rss(struct process_monitor *monitor, uint64_t now);

// Reads the status file of thread `id`.
void monitor_thread_status(const struct process_monitor *monitor, pid_t id,
                           char status[MP_STATUS_CAPACITY]);

// Sets the resident size of each moment (point of the timeline) to that of the RSS poll nearest in
// time.
void monitor_fill_in(const struct process_monitor *monitor, struct memprof_moment *moments,
                     size_t count);

// Waits up to this long for all of the process's threads to end, and returns whether they have.
bool monitor_await_end(const struct process_monitor *monitor, int milliseconds);

// Returns the wait status of a process that has ended, as from waitpid(), or -1 if it is unknown.
int monitor_wait_status(const struct process_monitor *monitor);
