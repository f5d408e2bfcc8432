// Copies a command line with its secrets masked: the values of options and variables that are named
// like a password, token or key, and the password in user:password@host. It also looks inside an
// argument, which may be a shell's command or a process title.
//
// Context: safe in a signal handler. The input is untrusted, and the work is linear in its size.
#pragma once

#include "base/compiler.h"

// `from` holds zero-terminated arguments, but the last may lack its terminator. Consecutive empty
// arguments, which remain when a program overwrites its own with zeros, become one. Returns the
// size of the copy, which is truncated to `capacity` and ends in a zero byte.
size_t mp_mask_arguments(char *to, size_t capacity, const char *from, size_t size);

// Masks a process title: one text whose words are separated by spaces. Pads `to` with zeros.
void mp_mask_title(char *to, size_t capacity, const char *from, size_t size);
