// Finds functions that the executable defines but does not export, in the symbol table of its file.
//
// Context: start-up. It reads the file in pieces, so a large table costs no memory.
#pragma once

#include "base/compiler.h"

// All names that are sought must begin with this. The string table is searched for it first, so
// that the usual program, which has none, costs one sequential read.
#define MP_SOUGHT_PREFIX "__lsan_"

// For each of the names whose element of `functions` is NULL, stores the address of the
// function of that name, if there is one. A stripped file has none.
void mp_find_unexported(const char *const *names, void **functions, size_t count);
