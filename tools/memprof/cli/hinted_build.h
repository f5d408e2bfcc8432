// The flags with which clang builds a program with a profile's hints.
#pragma once

#include "launch/compiler.h"

// Returns the path of a configuration file, and tells the user what may disappoint. It goes by the
// view options. Without `library` the hints are for the profiler's runtime to take.
char *prepare_hinted_build(char **paths, const struct compiler *compiler, const char *library,
                           GError **error);
