// Reads the memory limit of a process from its control groups (cgroups), version 1 or 2.
//
// Invariant: the file cache counts as free, since the kernel reclaims it before it kills. Files on
//            tmpfs count as used.
// Context:   raw system calls alone, and 24 KiB of stack. No descriptor stays open, and no file can
//            block the caller by being a pipe.
#pragma once

#include "base/compiler.h"

enum { MP_MEMBERSHIP_CAPACITY = 4096 }; // For the text of /proc/PID/cgroup.

// Of all the limits on a process's group and its ancestors, the one with the least left.
struct mp_memory_limit {
  uint64_t limit, used; // Bytes. Both are 0 if there is no limit.
  uint64_t group;       // A hash of the path of the group that has the limit.
  uint64_t oom_kills;   // How many processes of the process's own group the OOM killer has ended.
  bool is_throttle;     // The limit is memory.high, above which the kernel slows the group down.
  bool has_oom_kills;   // `oom_kills` is known.
  bool is_own_visible;  // A group on its path was found, other than by taking the outermost for it.
};

// `membership` is the text of /proc/PID/cgroup. The groups are sought under /sys/fs/cgroup, with
// `root` before that path. A container may have only its own group mounted, which is then found as
// the outermost one.
struct mp_memory_limit mp_memory_limit_of(const char *root, const char *membership);

// The same for the calling process. `root` is "" except in tests.
struct mp_memory_limit mp_own_memory_limit(const char *root);

// Returns the bytes that are left under the limit, or SIZE_MAX if there is none.
static inline size_t mp_room_under(const struct mp_memory_limit *limit) {
  return limit->limit ? mp_excess(limit->limit, limit->used) : SIZE_MAX;
}

// Returns the machine's available memory in bytes, or SIZE_MAX if that is unknown.
size_t mp_available_memory(const char *root);
