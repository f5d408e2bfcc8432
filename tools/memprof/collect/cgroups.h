// The memory limits (os/cgroup.h) of the tool and of the processes that it serves. Processes in the
// same control groups share one reading, so that many of them cost little more than one.
//
// Threads:   thread-safe.
#pragma once

#include "collect/process_monitor.h"
#include "os/cgroup.h"

#include <glib.h>
#include <sys/types.h>

// Returns what tells the control groups of a process, or NULL if that cannot be read. Free it with
// g_free().
char *cgroups_membership(const struct process_monitor *process);

// Returns the limit of process `id`, as it was at most `age` milliseconds ago.
struct mp_memory_limit cgroups_limit(const char *membership, pid_t id, uint64_t age);

// The same for the tool.
struct mp_memory_limit cgroups_own_limit(uint64_t age);

// Call for a process that was killed, with its group's count of OOM kills from when it was last
// alive. Returns true if the kernel has counted a later one that no other process has claimed.
bool cgroups_claim_oom_kill(const char *membership, pid_t id, uint64_t earlier_kills);
