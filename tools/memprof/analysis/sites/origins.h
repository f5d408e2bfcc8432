// Classifies a call by whose code it is in: the allocator, a runtime library, the system or the
// user. A stack's site, the line to which reports attribute its blocks, is named by its innermost
// call of the highest class.
#pragma once

#include "symbolize/symbols.h"

// From the least to the most suitable name for a site.
enum origin {
  ORIGIN_ALLOCATOR, // malloc, operator new, LLVM's runtime, or a wrapper that the user skips.
  ORIGIN_RUNTIME,   // The C and C++ libraries, their templates, and the loader.
  ORIGIN_WRAPPER,   // See wrappers.h.
  ORIGIN_SYSTEM,    // Anything else that the distribution ships, headers included.
  ORIGIN_USER,
};

enum origin origin_of(const struct call *call, const struct symbols *symbols);

// Whether the distribution ships that file. A path that is not known, or NULL, counts as such.
bool is_system_path(const char *path);

// Whether `path`, which must be interned, is the C or C++ library, the loader, or one of our
// runtimes.
bool is_runtime_module(const char *path);

// Which live blocks a function of a runtime library keeps on purpose, so that they are no leak.
enum keeping {
  KEEPS_NONE,
  KEEPS_A_FEW, // Up to FEW_BLOCKS (profile/profile.h).
  KEEPS_ANY,
  KEEPS_WHAT_IT_LOADS, // Those that its callees allocate.
  KEEPS_FOR_THREADS,   // Any, unless a thread was never joined.
};

enum keeping keeping_of(const struct call *call);

// Whether `text`, which may be NULL, matches one of a list of globs that ends in NULL.
bool any_matches(const char *const *patterns, const char *text);
