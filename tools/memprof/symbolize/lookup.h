// Enters what a module's files say of its frames and globals into a name book.
#pragma once

#include "profile/symbol_table.h"
#include "symbolize/debug_info.h"

// For each module, a GArray of the name_key of its frames and globals.
GPtrArray *keys_by_module(const struct profile *profile);

// The worst among the keys' names; 0 if one has none.
enum memprof_name_source worst_source(GHashTable *table, const struct module *module,
                                      const GArray *keys);

// The best that these files could give; 0 if there are none.
enum memprof_name_source source_of(const struct located *located);

// `info` is of `located`. Names that are as good already are not looked up.
void look_up_names(GHashTable *table, const struct module *module, const GArray *keys,
                   const struct located *located, struct debug_info *info);
