// File operations on raw system calls. Those that return int return 0 or an errno value.
//
// Context: safe inside malloc and signal handlers; no descriptor stays open.
#pragma once

#include "base/compiler.h"

// Writes all the bytes. A broken pipe or a file size limit is an error, never a signal.
int mp_file_write(int descriptor, const char *bytes, size_t size);

// Reads a whole file and appends a terminator. A file that does not fit gives EFBIG.
int mp_file_read(const char *path, char *text, size_t capacity, size_t *size);

// Creates every folder that leads to `path`. On failure `path` is cut after the one that failed.
int mp_file_make_parents(char *path);

// Writes `path`, behind the working directory if it is relative.
int mp_file_absolute_path(const char *path, char *absolute, size_t capacity);
