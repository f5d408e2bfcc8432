// Sends calls to a library's functions elsewhere, without defining their names.
//
// What the loader has bound already is rewritten, and so is the library's symbol table, for all
// that it binds later. The library's calls to itself stay as they are.
//
// Context: start-up, on one thread.
#pragma once

#include "base/compiler.h"

struct mp_rebinding {
  const char *name;
  void *replacement;
  const struct link_map *library; // Whose definition is meant. If NULL, the row is passed over.
  // The calls stay as they are. `replacement` is an IFUNC resolver, which the loader calls for each
  // later lookup, and which must return `original`.
  bool only_observes;
  // The rest is filled in.
  void *original; // NULL if the library has no such function.
  struct mp_rebinding *next_bound;
};

// The calls of `exempt`, which may be NULL, stay as they are too. Returns false if any other module
// still refers to an original.
bool mp_rebind(struct mp_rebinding *rebindings, size_t count, const struct link_map *exempt);

// Whether `is_wanted` holds for a symbol that the module refers to and does not define. This one is
// safe at any time, for a module that stays loaded.
bool mp_imports_any(const struct link_map *module, bool (*is_wanted)(const char *name));

// Binds the module's weak references to these names. Lookups still find nothing.
void mp_bind_missing(const struct link_map *module, struct mp_rebinding *rebindings, size_t count);

// From now on, a lookup of these functions in `library` finds those of `other`. Does nothing if a
// library in between has one of them, since that may look up the next and would come back to
// itself.
void mp_redirect_lookups(const struct link_map *library, const struct link_map *other,
                         const char *const *names, size_t count);
