// Keeps the names and types of a module's frames on disk from one run to the next, if its DWARF is
// compressed. Unpacking libc's would otherwise be most of the cost of a short run.
//
// Invariant: an entry is used only by the same tool, for the same unchanged binary and debug file,
//            and only if its checksum holds. It and its folder belong to the user, and nobody else
//            can write to them. The folder has at most 32 entries of 1 MiB, each replaced
//            atomically. Any failure only means that the names are looked up again.
#pragma once

#include "profile/symbol_table.h"
#include "symbolize/locator.h"

// Returns the key of the module's entry, or NULL if its names are not worth caching. Call it before
// the files are unpacked.
char *name_cache_key(const struct located *located);

// Adds the entry's names to the symbol table.
void name_cache_load(const char *key, GHashTable *table, const struct module *module);

// Replaces the entry with the module's names in `table`, all of which must be from these files.
void name_cache_store(const char *key, GHashTable *table, const struct module *module,
                      const struct located *located);
