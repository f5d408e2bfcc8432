// Whose code a call is in, which decides the call that names a site.
#pragma once

#include "symbolize/symbols.h"

// From the least to the most suitable name for a site.
enum origin {
  ORIGIN_ALLOCATOR, // malloc, operator new, LLVM's runtime, or a wrapper that the user skips.
  ORIGIN_RUNTIME,   // The C and C++ libraries, their templates, and the loader.
  ORIGIN_SYSTEM,    // Anything else that the distribution ships, headers included.
  ORIGIN_USER,
};

enum origin origin_of(const struct call *call);

// Whether the call, inside the runtime libraries, allocates something that they keep on purpose.
bool keeps_until_exit(const struct call *call);

// A pattern with * or ? is matched as a whole. Any other matches the whole text, or its end after
// a / or a ::.
bool pattern_matches(const char *pattern, const char *text);
bool function_matches(const char *pattern, const struct call *call);
