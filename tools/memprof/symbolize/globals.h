// Names the global variables that keep blocks reachable, from a module's ELF symbols.
//
// Terms:     retainer: a root, or one stack's blocks, that points to blocks (profile/retainers.h).
#pragma once

#include "profile/retainers.h"
#include "profile/symbol_table.h"
#include "symbolize/locator.h"

// The module of a retainer that is a global. NULL for any other retainer, or an unknown module.
const struct module *module_of_global(const struct profile *profile,
                                      const struct retainer *retainer);

static inline struct name_key key_of_global(const struct retainer *retainer) {
  return (struct name_key){retainer->address, MIN(retainer->span, UINT64_MAX - 1) + 1};
}

typedef struct globals globals;
struct globals *globals_of(const struct located *located);
void globals_free(struct globals *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(globals, globals_free)

// The global's demangled name, printable and interned. NULL if no symbol covers it.
const char *name_of_global(const struct globals *self, struct name_key key);
