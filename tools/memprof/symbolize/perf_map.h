// Reads /tmp/perf-PID.map, in which a JIT compiler names the code that it has generated. Each line
// has a start and a size in hexadecimal, and a name.
//
// Invariant: the file is untrusted. It is used only if it is a regular file inside the process's
//            root, belongs to the process's user, and was written since the process started.
// Invariant: the map does not say when an entry was valid. So an address that two entries name
//            differently gets no name.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/types.h>

// A zero-initialised one has no file.
struct perf_map {
  bool is_open;
  int descriptor;
};

// Opens the process's map anew, since a runtime may replace it. If there is none now, the one that
// is open stays so, and can be read after the process and its mounts are gone. `folder` is the
// process's in /proc, and `own_id` its id in its own PID namespace.
void perf_map_open(struct perf_map *self, int folder, pid_t own_id);
void perf_map_close(struct perf_map *self);

// Fills in the names of a GArray of generated_frame, which is sorted by address. A last line
// without a newline is used only if `has_ended`, since the process may be writing it.
void perf_map_name_frames(const struct perf_map *self, bool has_ended, GArray *frames);
