// Copies a command line with its secrets masked: the values of options and variables that are named
// like a password, token or key, and the password in user:password@host. It also looks inside an
// argument, which may be a shell's command or a process title.
//
// Context: safe in a signal handler. The input is untrusted, and the work is linear in its size.
#pragma once

#include "base/compiler.h"

// `from` holds arguments that each end in a zero byte, which the last may lack. Several empty ones
// in a row, as overwriting with zeros leaves them, become one. Returns the size of the copy, which
// is cut to `capacity` and ends in a zero byte.
size_t mp_mask_arguments(char *to, size_t capacity, const char *from, size_t size);

// The same for one text, whose words are parted by spaces. All of `to` is filled, with zeros last.
void mp_mask_title(char *to, size_t capacity, const char *from, size_t size);
