// Looks up symbols, such as the functions that we interpose, by reading the loader's tables
// directly. dlsym() would take the loader's lock, may allocate, and changes what dlerror() returns.
//
// Invariant: a search visits modules in load order and stops at the first definition. So a search
//            for a libc function visits only modules that can never be unloaded.
#pragma once

#include "base/compiler.h"

#include <elf.h>

struct link_map;

// The value of an entry in the module's dynamic section, or 0.
uintptr_t mp_dynamic_value(const struct link_map *module, Elf64_Sxword tag);
// The table that an entry of the dynamic section points to, or NULL.
const void *mp_dynamic_table(const struct link_map *module, Elf64_Sxword tag);

// The default version of function `name` in one module, or NULL.
void *mp_symbol_in(const struct link_map *module, const char *name);
// The symbol table entry that defines `name` in one module, or NULL.
const Elf64_Sym *mp_symbol_entry_in(const struct link_map *module, const char *name);

// The number of entries in the module's symbol table, up to the last that it defines.
size_t mp_symbol_count(const struct link_map *module);

// The definition that the program's calls reach, which may be ours. NULL if there is none.
void *mp_first_symbol(const char *name);

// Whether the executable itself exports `name`.
bool mp_program_defines(const char *name);

// The first definition in a module after the one that holds the runtime, or NULL.
void *mp_next_symbol(const char *name);

// As mp_next_symbol(), but falls back on an earlier module, in case the runtime was loaded after
// libc. Ends the process with a message if there is no definition.
void *mp_next_symbol_required(const char *name);

// Switches mp_move() and mp_fill() to libc's functions. Call before there is a second thread.
void mp_bytes_use_libc(void);

// The next definition of `name`, looked up on first use. Racing threads store the same value.
#define MP_NEXT_AS(type, name)                                                                     \
  (__extension__({                                                                                 \
    static void *cached;                                                                           \
    void *found = MP_LOAD(cached);                                                                 \
    if (MP_UNLIKELY(!found)) {                                                                     \
      found = mp_next_symbol_required(name);                                                       \
      MP_STORE(cached, found);                                                                     \
    }                                                                                              \
    (type) found;                                                                                  \
  }))
#define MP_NEXT(function) MP_NEXT_AS(__typeof__(&(function)), #function)
