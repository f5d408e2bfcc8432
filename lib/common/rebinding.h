// Sends calls to a library's functions elsewhere, without defining their names.
//
// What the loader has bound already is rewritten, and so is the library's symbol table, for all
// that it binds later. The library's calls to itself stay as they are.
//
// Context: start-up, on one thread.
#pragma once

#include "common/compiler.h"

struct mp_rebinding {
  const char *name;
  void *replacement;
  void *original; // Filled in, and NULL if no library after the runtime has the function.
  const struct link_map *library;
};

void mp_rebind(struct mp_rebinding *rebindings, size_t count);

// Binds the module's weak references to these names. Lookups still find nothing.
void mp_bind_missing(const struct link_map *module, struct mp_rebinding *rebindings, size_t count);

// From now on, a lookup of these functions in `library` finds those of `other`. Does nothing if a
// library in between has one of them, since that may look up the next and would come back to
// itself.
void mp_redirect_lookups(const struct link_map *library, const struct link_map *other,
                         const char *const *names, size_t count);
