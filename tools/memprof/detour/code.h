// The machine code of a module, as its file has it. Addresses are the file's.
#pragma once

#include "detour/instruction.h"

struct function {
  uint64_t address, size;
  const char *name; // The file's.
};

// Appends the functions that the file's symbol tables define.
void add_functions(const struct elf_file *file, GArray *functions);

// False if the file is stripped, or has only its global symbols.
bool has_local_functions(const struct elf_file *file);

// An exported function or variable, or its address alone. Zeros if there is none.
struct function exported_symbol(const struct elf_file *file, const char *name);
uint64_t exported_address(const struct elf_file *file, const char *name);

// The names that the file takes from other modules. They are the file's.
GPtrArray *imported_names(const struct elf_file *file);

// Sorted. They come from the unwind table, which a stripped file has too, and from `functions`.
GArray *function_starts(const struct elf_file *file, const GArray *functions);

// The contents from `address` to the end of its segment, or NULL.
const uint8_t *bytes_at(const struct elf_file *file, uint64_t address, size_t *size);

// The name of the function in another module that it calls or jumps to, or NULL.
const char *import_called_by(const struct elf_file *file, const struct instruction *instruction);
