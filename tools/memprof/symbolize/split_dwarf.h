// Reads split DWARF: the part of a compilation unit that -gsplit-dwarf leaves in a .dwo file, or
// that is packed into a .dwp file. The binary keeps only a skeleton of the unit.
//
// Debian 12's libdw cannot read a .dwp. So the unit's sections, with those that stayed in the
// binary, are gathered into an ELF file in memory that libdw reads as an ordinary one.
#pragma once

#include "symbolize/locator.h"

#include <elfutils/libdw.h>

struct split_dwarf;

// `located` has DWARF, and outlives the result.
struct split_dwarf *split_dwarf_new(const struct located *located);
void split_dwarf_free(struct split_dwarf *split);

// Sets `contents` to the skeleton's full unit, or returns false if no file has it. The unit's
// address ranges may lack the skeleton's base address.
bool split_dwarf_find(struct split_dwarf *split, Dwarf_Die *skeleton, Dwarf_Die *contents);

// The .dwo file that a unit names, or NULL if it is no skeleton.
const char *split_file_name(Dwarf_Die *unit);

// Narrows `section` to one unit's part, by a package's index. `column` is a DW_SECT_* value.
void narrow_to_unit(Elf_Data *section, Elf_Data index, uint64_t unit_id, uint32_t column);
