// Finds code that could access a rebuilt program's blocks without being counted: a library or an
// object file that was built without our flags, or a function of libc or libstdc++ that the runtime
// does not stand in for. No figure shows such accesses, so the binaries are inspected.
//
// Invariant: code counts as a possible reader unless it is known to be none. So does a module whose
//            file or symbol table is missing.
#pragma once

#include "symbolize/locator.h"

struct uncounted_code {
  enum {
    REACHES_NO_BLOCK,
    REACHES_SMALL_OBJECTS, // Such as a path, a mutex or a struct stat.
    REACHES_ANY_BLOCK
  } reach;
  const char *example; // A function or a file. Printable and interned.
};

struct uncounted_code find_uncounted_code(const struct profile *profile,
                                          const struct search_places *places);
