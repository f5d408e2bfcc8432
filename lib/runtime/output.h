// The destination of a profile that the process writes itself: a file (see os/placement.h), or a
// stream such as stderr.
//
// Invariant: the path is made absolute when it is chosen, so a later chdir() does not move it.
//            While a terminating signal is pending, a write is abandoned after one second. The
//            final profile (`is_last`) is abandoned only after a second without progress.
// Threads:   after start-up, hold mp_dump_lock around every call but mp_output_prefix() and
//            mp_output_hurry().
#pragma once

#include "format/sink.h"
#include "os/placement.h"

// Sets the destination to "stdout", "stderr" or a file prefix, which may have %p, %H and %t. If no
// file can be made there, it prints an error and returns false.
bool mp_output_choose(const char *prefix);
void mp_output_choose_descriptor(int descriptor);

// Returns the absolute prefix, or NULL if the destination is a stream or not chosen yet.
const char *mp_output_prefix(void);

// Returns the path of this process's file, or the name of the stream.
const char *mp_output_name(void);

// Has `produce` write the whole profile, perhaps more than once. Returns 0 or an errno value.
int mp_output_write(void (*produce)(struct mp_sink *sink), struct mp_file_stamp *last_file,
                    bool is_last);

// Says that another thread has a fatal signal, and is waiting for the write in progress.
void mp_output_hurry(void);

// Resets the state in a forked child.
void mp_output_after_fork(void);

// Call after each successful write. Pass true before an exec: the file is then renamed, so that the
// next program can use the name.
void mp_output_set_aside(bool is_wanted);

// Undoes that renaming, if there was one.
void mp_output_take_back(void);

// Adds the profile that has just been written to a series of numbered snapshots.
void mp_output_keep(struct mp_series *series);

// Call before a timed dump. See mp_series_keep_requested().
void mp_output_keep_requested(struct mp_file_stamp *last_file, struct mp_series *series);
