// Says whether the tool can name a module's frames within its memory limit. The profiled process
// may share that limit, and the kernel would kill the larger of the two.
#pragma once

#include "symbolize/elf_file.h"

// Whether there is room to sort the file's symbols.
bool has_room_for_symbols(const struct elf_file *file);

// Whether there is room to decompress and index the file's DWARF.
bool has_room_for_dwarf(const struct elf_file *file);
