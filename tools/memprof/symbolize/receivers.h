// Finds the type that a function's DWARF gives to the pointer that one of its calls returns. The
// *receivers* of the pointer are the variables and fields that get it, a constructor that is run on
// it, and the function's own result.
//
// Invariant: the receivers' types must agree, except that a type outranks its first member or base.
//            A class with virtual functions needs its constructor, since any other receiver may
//            point to a derived class.
#pragma once

#include "profile/frame_types.h"
#include "symbolize/merged_code.h"

struct receiver_finder;

// All four outlive the result.
struct receiver_finder *receiver_finder_new(const struct elf_file *binary, struct debug_info *info,
                                            struct type_module *types, struct merged_code *merged);
void receiver_finder_free(struct receiver_finder *finder);

// `address` is within the call. `function` is the DIE of the function there, or NULL if it has
// none; then only the flags can be found.
struct frame_type find_receivers(struct receiver_finder *finder, uint64_t address,
                                 Dwarf_Die *function);
