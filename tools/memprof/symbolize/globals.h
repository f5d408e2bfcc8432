// The names of the globals that hold blocks.
#pragma once

#include "profile/retainers.h"
#include "profile/symbol_table.h"
#include "symbolize/locator.h"

// NULL unless it is a global of a known module.
const struct module *module_of_global(const struct profile *profile,
                                      const struct retainer *retainer);

static inline struct name_key key_of_global(const struct retainer *retainer) {
  return (struct name_key){retainer->address, MIN(retainer->span, UINT64_MAX - 1) + 1};
}

typedef struct globals globals;
struct globals *globals_of(const struct located *located);
void globals_free(struct globals *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(globals, globals_free)

// Interned, and ready to be shown. NULL if it has none.
const char *name_of_global(const struct globals *self, struct name_key key);
