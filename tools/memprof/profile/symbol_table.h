// The names of frames and globals, as profiles carry them and as debug files give them.
//
// Invariant: a name is replaced only by one from a better source. Texts are interned, and may hold
//            any bytes.
#pragma once

#include "profile/raw_parts.h"

struct module;

struct named_call {
  const char *symbol, *file; // Either may be NULL.
  int line, function_line;
};

// As in memprof_name.
struct name_key {
  uint64_t address, span;
};

struct naming {
  struct name_key key;
  enum memprof_name_source source;
  uint32_t count;
  struct named_call calls[]; // Innermost first. A global has one.
};

// Release it with g_hash_table_unref().
GHashTable *symbol_table_new(void);

// NULL if it has none.
const struct naming *symbol_table_find(GHashTable *table, const struct module *module,
                                       struct name_key key);
void symbol_table_add(GHashTable *table, const struct module *module, struct name_key key,
                      enum memprof_name_source source, const GArray *calls);

// `modules` has the module of each of the profile's segments.
bool symbol_table_read(GHashTable *table, const struct raw_parts *parts,
                       const struct module *const *modules, GError **error);

// The two chunks, for the keys that each segment has in `keys`: a GArray, or NULL.
GByteArray *symbol_table_write(GHashTable *table, const struct module *const *modules,
                               const GArray *const *keys, size_t segment_count);
