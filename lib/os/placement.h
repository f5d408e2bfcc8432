// Puts a process's profile into its file, PREFIX.PID, for the runtime and for the tool.
//
// Whatever else has that name is set aside as PREFIX.PID.1, .2 and so on: the profile of an earlier
// image, or of a process with the same id, even one that is writing at the same moment.
//
// Invariant: a file under such a name is whole, since a new one is written beside it and swapped
// in.
//            Only in a sandbox that forbids renaming is it written in place. No link is followed.
//            A profile keeps the mode and group of the process's last one.
// Context:   safe in a signal handler. No descriptor stays open.
#pragma once

#include "base/compiler.h"

#include <limits.h>

// Tells a file from all others that have had its name. All zeros is none.
struct mp_file_stamp {
  uint64_t inode, size, modified;
};

struct mp_placement {
  int folder; // What a relative prefix starts from.
  const char *prefix, *suffix;
  int process_id;
  struct mp_file_stamp last_file; // The process's last profile, which the next replaces.
  char path[PATH_MAX], other_path[PATH_MAX], aside_path[PATH_MAX];
};

// Writes a whole profile, and returns 0 or an errno value.
typedef int mp_producer(int descriptor, void *context);

// Fills in `path`. Returns false if the name is too long.
bool mp_placement_name(struct mp_placement *placement);

// Returns 0 or an errno value. It may produce more than once.
int mp_placement_write(struct mp_placement *placement, mp_producer *produce, void *context);

// A process's numbered snapshots, PREFIX.PID.snapshot-000001 and so on. If another process has
// left such a series, this one's PID is followed by a number. All zeros is none yet.
#define MP_SNAPSHOT_MARK ".snapshot-"
struct mp_series {
  uint32_t image, count;
};

// After a write: adds that profile to the series. The first and the last 32 stay, and of those
// between, 16 for each doubling of their age.
void mp_placement_keep(struct mp_placement *placement, struct mp_series *series,
                       mp_producer *produce, void *context);

// Move the last profile to `aside_path`, and back again.
void mp_placement_set_aside(struct mp_placement *placement);
void mp_placement_take_back(struct mp_placement *placement);
