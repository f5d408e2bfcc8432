// The parts of a profile's file name other than the process id, when the collector writes it.
//
// Terms:     collector: the part of the tool that writes the profiles (protocol/collector.h).
//            ledger: the memory in which a process records its figures (ledger/layout.h).
// Invariant: the tool's user chooses them, and not the profiled process, which may have fewer
//            rights. A name includes text from a process only if the user has set log_exe_name.
#pragma once

#include <limits.h>
#include <stdbool.h>

#define PROFILE_PREFIX "memprof.profraw"

// A zero-initialised struct gives the default names.
struct file_names {
  const char *suffix;
  bool has_program_name;
};

// From log_suffix and log_exe_name in `options`, which may be NULL. The runtime reports mistakes.
struct file_names file_names_from_options(const char *options);

// Returns the part of the name before the process id. `infix` comes from the ledger, and need not
// be terminated. Free the result with g_free().
char *file_names_prefix(const struct file_names *names, const char infix[NAME_MAX + 1]);
