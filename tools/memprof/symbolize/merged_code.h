// Recognises code that may stand for several pieces of source code. Its DWARF describes only one of
// them, so the type that it gives a block may be another's.
//
// Linkers and gcc fold identical functions, and gcc merges the identical ends of two branches
// (cross-jumping). Neither says so in the DWARF, but both leave traces.
#pragma once

#include "symbolize/debug_info.h"
#include "types/type_db.h"

struct merged_code;

// All three outlive the result.
struct merged_code *merged_code_new(const struct located *located, struct debug_info *info,
                                    struct type_module *types);
void merged_code_free(struct merged_code *merged);

// Whether the function at the address has the symbol of another too, or a function without DWARF is
// only a jump to it.
bool is_folded_function(struct merged_code *merged, uint64_t address);

// Whether the function has a pointer to another struct of `type`'s size that has lost its code.
bool has_rival_type(struct merged_code *merged, Dwarf_Die *function, const struct type *type);
