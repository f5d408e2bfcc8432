// Looks up the functions and source lines at an address in one module, in its DWARF and its ELF
// symbol tables.
#pragma once

#include "symbolize/locator.h"

#include <elfutils/libdw.h>

// One function at an address. The strings may be NULL, and last as long as the debug_info.
struct source_call {
  const char *symbol;
  const char *folder; // Of the compilation; `file` may be relative to it.
  const char *file;
  int line;
  int function_line;
};

struct debug_info;

// `located` has a binary, and outlives the result.
struct debug_info *debug_info_open(const struct located *located);
// The same with the symbol tables alone, which is quick and takes little memory.
struct debug_info *debug_info_open_symbols(const struct located *located);
void debug_info_close(struct debug_info *info);

// A sentence for the user about debug data that the lookups so far needed and did not find, or
// NULL.
const char *debug_info_gap(const struct debug_info *info);

// Whether the module has DWARF that was left unread, by choice or because of the memory limit.
bool debug_info_skips_dwarf(const struct debug_info *info);

// Fills `calls` with source_call, innermost first. There is always at least one.
void debug_info_lookup(struct debug_info *info, uint64_t address, GArray *calls);

// Fills `scopes` with the Dwarf_Die of each inlined call at the address, innermost first, and then
// that of the function. It is empty if the address has no DWARF.
void debug_info_scopes(struct debug_info *info, uint64_t address, GArray *scopes);

// What to add to those ranges of the address's unit that lack a base. 0 unless its DWARF is split.
uint64_t debug_info_missing_base(struct debug_info *info, uint64_t address);

// The symbol of the function at the address, or NULL.
const char *debug_info_symbol(const struct debug_info *info, uint64_t address);

// Whether different functions share the code at the address, as after identical code folding.
bool debug_info_is_folded(const struct debug_info *info, uint64_t address);

// A unit_reader (types/type_db.h) for a `struct debug_info`. It follows split DWARF.
bool debug_info_unit(void *info, size_t index, Dwarf_Die *root);

// As debug_info_missing_base(), for a unit that debug_info_unit() has given.
uint64_t debug_info_unit_base(const struct debug_info *info, size_t index);

// The module's DWARF, or NULL if it has none.
Dwarf *debug_info_dwarf(const struct debug_info *info);

// `file` is where the function is defined, or NULL if that is not known.
typedef bool symbol_test(const char *symbol, const char *file, const void *context);

// Whether `is_wanted` accepts any function of the module, including those that are only inlined.
bool debug_info_has_function(struct debug_info *info, symbol_test *is_wanted, const void *context);
