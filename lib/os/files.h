// File operations built on raw system calls. Each returns 0 or an errno value.
//
// Context: safe inside malloc and signal handlers; no descriptor stays open.
#pragma once

#include "base/compiler.h"

// Writes all the bytes. A broken pipe or a file size limit is an error, never a signal.
int mp_file_write(int descriptor, const char *bytes, size_t size);

// Reads a whole file and appends a terminator. A file that does not fit gives EFBIG.
int mp_file_read(const char *path, char *text, size_t capacity, size_t *size);

// Creates the parent folders of `path`. On failure, truncates `path` after the folder that failed.
int mp_file_make_parents(char *path);
