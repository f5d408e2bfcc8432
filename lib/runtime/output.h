// Where the process writes its profile: a file (see placement.h), or a stream.
//
// Invariant: the path is made absolute when it is chosen. A write that a signal to end the process
//            is waiting for is given up after a second, unless it is the last and gets on.
// Ownership: after start-up, all but mp_output_prefix() and mp_output_hurry() need dumps excluded.
#pragma once

#include "format/sink.h"
#include "os/placement.h"

// Takes a prefix with patterns, "stdout" or "stderr". Returns false, having said why, if no file
// can be made there.
bool mp_output_choose(const char *prefix);
void mp_output_choose_descriptor(int descriptor);

// NULL for a stream, and before the choice.
const char *mp_output_prefix(void);

// This process's file, or the name of the stream.
const char *mp_output_name(void);

// Has `produce` write the whole profile, perhaps more than once. Returns 0 or an errno value.
int mp_output_write(void (*produce)(struct mp_sink *sink), struct mp_file_stamp *last_file,
                    bool is_last);

// For a thread that has a fatal signal.
void mp_output_hurry(void);
void mp_output_after_fork(void);

// See placement.h.
void mp_output_set_aside(bool is_wanted);
void mp_output_take_back(void);

// Right after a write, adds that profile to a series.
void mp_output_keep(struct mp_series *series);
