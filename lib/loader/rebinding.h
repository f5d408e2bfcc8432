// Redirects calls to a library's functions, without the runtime exporting those names.
//
// We rewrite the references that the loader has already bound (GOT entries), and also the library's
// symbol table, which covers all later lookups. The library's calls to itself are left alone.
//
// Context: start-up, on one thread.
#pragma once

#include "base/compiler.h"

struct mp_rebinding {
  const char *name;
  void *replacement;
  const struct link_map *library; // The library that defines it. If NULL, the entry is skipped.
  // If set, calls are not redirected. `replacement` is then an IFUNC resolver, which the loader
  // calls at each later lookup, and which must return `original`.
  bool only_observes;
  // mp_rebind() fills in the remaining fields.
  void *original; // NULL if the library has no such function.
  struct mp_rebinding *next_bound;
};

// Applies the rebindings to every module but `exempt`, which may be NULL. Returns false if any
// other module still refers to an original.
bool mp_rebind(struct mp_rebinding *rebindings, size_t count, const struct link_map *exempt);

// Whether the module imports a symbol for which `is_wanted` is true. This is safe after start-up
// too, for a module that stays loaded.
bool mp_imports_any(const struct link_map *module, bool (*is_wanted)(const char *name));

// Binds the module's weak references to the replacements. dlsym() still does not find the names.
void mp_bind_missing(const struct link_map *module, struct mp_rebinding *rebindings, size_t count);

// Makes later lookups of these functions in `library` find those of `other`. Does nothing if a
// library between the runtime and `library` defines one of them: if that library forwarded to the
// next definition, the call would loop.
void mp_redirect_lookups(const struct link_map *library, const struct link_map *other,
                         const char *const *names, size_t count);
