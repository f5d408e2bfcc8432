// The part of a compilation unit that -gsplit-dwarf left in a .dwo file, or that is packed in a
// .dwp.
//
// Debian 12's libdw reads no package. So the unit's pieces are gathered, with those that stayed in
// the program, into a file in memory that it takes for an ordinary one.
#pragma once

#include "symbolize/locator.h"

#include <elfutils/libdw.h>

struct split_dwarf;

// `located` has DWARF, and outlives the result.
struct split_dwarf *split_dwarf_new(const struct located *located);
void split_dwarf_free(struct split_dwarf *split);

// Returns false if no file has it. Ranges in it may lack the skeleton's base address.
bool split_dwarf_find(struct split_dwarf *split, Dwarf_Die *skeleton, Dwarf_Die *contents);

// The .dwo file that a unit names, or NULL if it is no skeleton.
const char *split_file_name(Dwarf_Die *unit);

// Narrows `section` to one unit's part, by a package's index. `column` is a DW_SECT_* value.
void narrow_to_unit(Elf_Data *section, Elf_Data index, uint64_t unit_id, uint32_t column);
