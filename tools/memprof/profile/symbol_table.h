// The symbol table: the names of a profile's frames and globals, by module and address. They come
// from the profile itself, or from binaries and debug files.
//
// Invariant: a name is replaced only by one from a better source, such as DWARF over ELF symbols.
//            Texts are interned, and may hold any bytes.
#pragma once

#include "profile/frame_types.h"
#include "profile/raw_parts.h"

struct module;

struct named_call {
  const char *symbol, *file; // Either may be NULL.
  int line, function_line;
};

// An address in a module. `span` is 0 for a frame, and otherwise marks a global; see memprof_name.
struct name_key {
  uint64_t address, span;
};

struct naming {
  struct name_key key;
  enum memprof_name_source source;
  uint32_t count;
  struct frame_type typing;  // A better name resets it.
  struct named_call calls[]; // Innermost first. A global has one.
};

// Release it with g_hash_table_unref().
GHashTable *symbol_table_new(void);

// Returns NULL if the table has no name for the key.
const struct naming *symbol_table_find(GHashTable *table, const struct module *module,
                                       struct name_key key);
void symbol_table_add(GHashTable *table, const struct module *module, struct name_key key,
                      enum memprof_name_source source, const GArray *calls);

// The name_key of each of the module's names that is from this source.
GArray *symbol_table_keys(GHashTable *table, const struct module *module,
                          enum memprof_name_source source);

// Notes what a frame's code says of types. Does nothing if the frame has no name.
void symbol_table_set_type(GHashTable *table, const struct module *module, uint64_t address,
                           struct frame_type typing);

// Adds the names and frame types that a raw profile carries. `modules` has the module of each of
// its segments.
bool symbol_table_read(GHashTable *table, const struct raw_parts *parts,
                       const struct module *const *modules, GError **error);

// Encodes names and frame types as chunks. For each segment, `keys` has a GArray of the name_key to
// write, or NULL.
GByteArray *symbol_table_write(GHashTable *table, const struct module *const *modules,
                               const GArray *const *keys, size_t segment_count);

// Appends a chunk's header, its contents and its padding.
void append_chunk(GByteArray *chunks, enum memprof_chunk_tag tag, const GByteArray *contents);
