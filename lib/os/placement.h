// Writes a profile into its file, PREFIX.PID, atomically and without destroying another process's
// profile. The runtime and the collector both use it.
//
// A process replaces its own earlier profile. Any other file with that name is renamed to
// PREFIX.PID.1, .2 and so on. It may be from before an exec, or from another process with the same
// id, even one that is writing at the same moment.
//
// Terms:     collector: the part of the tool that writes the profiles (protocol/collector.h).
//            program image: a process between two execs.
// Invariant: a file with such a name is complete, because it is written under a temporary name and
//            then renamed. It is written in place only in a sandbox that forbids renaming. No
//            symbolic link is followed. A new profile keeps the mode and group of the one it
//            replaces.
// Context:   safe in a signal handler. No descriptor stays open.
#pragma once

#include "base/compiler.h"

#include <limits.h>

// Distinguishes a file from others that have had the same name. A zeroed stamp means no file.
struct mp_file_stamp {
  uint64_t inode, size, modified;
};

struct mp_placement {
  int folder; // The directory descriptor that a relative prefix starts from.
  const char *prefix, *suffix;
  int process_id;
  struct mp_file_stamp last_file; // The process's latest profile, which the next replaces.
  char path[PATH_MAX], other_path[PATH_MAX], aside_path[PATH_MAX];
};

// Writes a whole profile, and returns 0 or an errno value.
typedef int mp_producer(int descriptor, void *context);

// Fills in `path`. Returns false if the name is too long.
bool mp_placement_name(struct mp_placement *placement);

// Writes the profile, and updates `last_file`. It may call `produce` more than once. Returns 0 or
// an errno value.
int mp_placement_write(struct mp_placement *placement, mp_producer *produce, void *context);

// Renames the latest profile to PREFIX.PID.N, so that the next program image can use the plain
// name. `aside_path` gets the new name, or becomes empty if nothing was renamed.
void mp_placement_set_aside(struct mp_placement *placement);

// Undoes mp_placement_set_aside(), after a failed exec.
void mp_placement_take_back(struct mp_placement *placement);

// The rest is for protocol/snapshot_series.h.

#define MP_SNAPSHOT_MARK ".snapshot-"
enum { MP_IMAGE_LIMIT = 1 << 24 }; // Bounds the search for a free N in PREFIX.PID.N.

// The state of a series of numbered snapshots. A zero-initialised series is empty.
struct mp_series {
  uint32_t image, count;      // `image` is the N of PREFIX.PID.N, or 0 for none.
  uint32_t is_last_requested; // The process's current file is from a requested dump.
  // The requested dump that was last kept, and the N in its name.
  uint32_t requested_image;
  struct mp_file_stamp requested;
};

// Puts PREFIX.PID[.image]MARK and the suffix into `name`. Returns false if PATH_MAX is too small.
bool mp_placement_format(const struct mp_placement *placement, char *name, unsigned image,
                         const char *mark);

// Whether `path` is the profile that this process has written last.
bool mp_placement_is_last_file(const struct mp_placement *placement, const char *path);

// Writes directly to `path`, which is opened with `flags`. Returns 0 or an errno value.
int mp_placement_write_to(const struct mp_placement *placement, const char *path, int flags,
                          mp_producer *produce, void *context);
