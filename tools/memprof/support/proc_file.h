// Reads a file of a process's folder in /proc. For a status file, use mp_status_read().
#pragma once

#include <stddef.h>

// Keeps as much as fits, followed by a zero byte. Returns its size, which is 0 on failure.
size_t read_proc_file(int folder, const char *name, char *text, size_t capacity);
