// Looks up the names of a module's frames and globals in its files, and adds them to a profile's
// symbol table.
#pragma once

#include "profile/symbol_table.h"
#include "symbolize/debug_info.h"

// For each module, a GArray of the name_key of its frames and globals.
GPtrArray *keys_by_module(const struct profile *profile);

// The worst source among the names that the table has for `keys`; 0 if a key has no name.
enum memprof_name_source worst_source(GHashTable *table, const struct module *module,
                                      const GArray *keys);

// The best source of names that these files offer; 0 if there are no files.
enum memprof_name_source source_of(const struct located *located);

// Names `keys`, skipping those that already have names from as good a source. `info` was opened
// from `located`.
void look_up_names(GHashTable *table, const struct module *module, const GArray *keys,
                   const struct located *located, struct debug_info *info);
