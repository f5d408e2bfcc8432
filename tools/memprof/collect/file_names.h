// What the names of the tool's profiles have besides a process id.
//
// Invariant: the tool's user chooses that, and not a process, which may have fewer rights. Only if
//            the user has set log_exe_name does a name include text from a process.
#pragma once

#include <limits.h>
#include <stdbool.h>

#define PROFILE_PREFIX "memprof.profraw"

// All zeros gives the plain names.
struct file_names {
  const char *suffix;
  bool has_program_name;
};

// From log_suffix and log_exe_name in `options`, which may be NULL. The runtime reports mistakes.
struct file_names file_names_from_options(const char *options);

// `infix` is the ledger's, and need not be terminated. Free the result with g_free().
char *file_names_prefix(const struct file_names *names, const char infix[NAME_MAX + 1]);
