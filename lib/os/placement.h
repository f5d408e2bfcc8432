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

// Renames the last profile to PREFIX.PID.N, so that the next program image can use the plain name.
// `aside_path` gets the new name, or becomes empty if nothing was renamed.
void mp_placement_set_aside(struct mp_placement *placement);

// Undoes mp_placement_set_aside(), after a failed exec.
void mp_placement_take_back(struct mp_placement *placement);

// The rest is for protocol/snapshot_series.h.

#define MP_SNAPSHOT_MARK ".snapshot-"
enum { MP_IMAGE_LIMIT = 1 << 24 }; // Bounds the search for a free N in PREFIX.PID.N.

// The state of a series of numbered snapshots. All zeros is an empty series.
struct mp_series {
  uint32_t image, count; // `image` is the N of PREFIX.PID.N, or 0 for none.
};

// Puts PREFIX.PID[.image]MARK and the suffix into `name`. Returns false if PATH_MAX is too small.
bool mp_placement_format(const struct mp_placement *placement, char *name, unsigned image,
                         const char *mark);

// Whether `path` is the profile that this process has written last.
bool mp_placement_is_last_file(const struct mp_placement *placement, const char *path);

// Writes directly to `path`, which is opened with `flags`. Returns 0 or an errno value.
int mp_placement_write_to(const struct mp_placement *placement, const char *path, int flags,
                          mp_producer *produce, void *context);
