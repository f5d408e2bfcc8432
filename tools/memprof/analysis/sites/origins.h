// Whose code a call is in, which decides the call that names a site.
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

// Whether the path is that of the C or C++ library, the loader, or a runtime of ours. It must
// be interned.
bool is_runtime_module(const char *path);

// Which live blocks a call inside the runtime libraries may be keeping on purpose.
enum keeping {
  KEEPS_NONE,
  KEEPS_A_FEW, // Up to FEW_BLOCKS.
  KEEPS_ANY,
  KEEPS_WHAT_IT_LOADS, // Those that its callees allocate.
  KEEPS_FOR_THREADS,   // Any, unless a thread was never joined.
};

enum keeping keeping_of(const struct call *call);
