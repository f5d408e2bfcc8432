// Where the profile goes.
//
// Invariant: the path is made absolute when it is chosen, no descriptor is held, and the file
//            under the final name is always whole: a new one is written beside it and renamed.
// Ownership: after start-up, all but mp_output_is_stream() need the other threads paused.
#pragma once

#include "common/compiler.h"
#include "format/sink.h"

// Takes a prefix with patterns, "stdout" or "stderr". Returns false, having said why, if no file
// can be made there.
bool mp_output_choose(const char *prefix);
void mp_output_choose_descriptor(int descriptor);

bool mp_output_is_stream(void);

// This process's file, or the name of the stream.
const char *mp_output_name(void);

// Has `produce` write the whole profile, perhaps more than once. Returns 0 or an errno value.
int mp_output_write(void (*produce)(struct mp_sink *sink));

// Renames the file to the first free NAME.1, NAME.2 and so on, and back again.
void mp_output_set_aside(void);
void mp_output_take_back(void);
