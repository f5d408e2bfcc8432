// Reads the functions, symbols and machine code of an ELF file. All addresses are virtual addresses
// in the file, without a load bias.
#pragma once

#include "detour/instruction.h"

struct function {
  uint64_t address, size;
  const char *name; // Owned by the file.
};

// Appends the functions that the file's symbol tables define.
void add_functions(const struct elf_file *file, GArray *functions);

// False if the file is stripped, or has only its global symbols.
bool has_local_functions(const struct elf_file *file);

// An exported function or variable. All zeros if there is none.
struct function exported_symbol(const struct elf_file *file, const char *name);

// The address of an exported function or variable, or 0.
uint64_t exported_address(const struct elf_file *file, const char *name);

// The sorted start addresses of all functions. They come from `functions` and from .eh_frame_hdr,
// which a stripped file has too.
GArray *function_starts(const struct elf_file *file, const GArray *functions);

// The name of the imported function that the instruction calls or jumps to, or NULL.
const char *import_called_by(const struct elf_file *file, const struct instruction *instruction);

#define FOR_EACH_IN_ARRAY(type, each, array)                                                       \
  for (const type *each = (const type *)(array)->data;                                             \
       (each) < (const type *)(array)->data + (array)->len; (each)++)
