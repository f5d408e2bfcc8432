// Finds code that could access an instrumented program's blocks without being counted: a library or
// object file that was built without our flags, or a function of libc or libstdc++ that the runtime
// does not intercept. The profile cannot show such accesses, so this reads the binaries' symbols.
// The result keeps a block from being wrongly reported as never read.
//
// Invariant: code is assumed to access blocks unless it is known not to. That includes a module
//            whose file or symbol table is missing.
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
