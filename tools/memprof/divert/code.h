// The machine code of a module, as its file has it. Addresses are the file's.
#pragma once

#include "symbolize/elf_file.h"

#include <Zydis/Zydis.h>
#include <stdint.h>

struct function {
  uint64_t address, size;
  const char *name; // The file's.
};

struct instruction {
  uint64_t address, end;
  const uint8_t *bytes;
  ZydisDecodedInstruction parts;
  uint64_t target;  // Of a direct jump or call, or 0.
  uint64_t operand; // What it addresses relative to itself, or 0.
};

// Appends the functions that the file's symbol tables define.
void add_functions(const struct elf_file *file, GArray *functions);

// The address of an exported function or variable, or 0.
uint64_t exported_address(const struct elf_file *file, const char *name);

// Sorted. They come from the unwind table, which a stripped file has too, and from `functions`.
GArray *function_starts(const struct elf_file *file, const GArray *functions);

// The contents from `address` to the end of its segment, or NULL.
const uint8_t *bytes_at(const struct elf_file *file, uint64_t address, size_t *size);

bool decode_at(const struct elf_file *file, uint64_t address, struct instruction *instruction);

enum { OPERAND_READ = 1, OPERAND_WRITTEN = 2 };
unsigned use_of_operand(const struct instruction *instruction);

// The name of the function in another module that it calls or jumps to, or NULL.
const char *import_called_by(const struct elf_file *file, const struct instruction *instruction);

#define FOR_EACH_INSTRUCTION(each, file, start, stop)                                              \
  for (struct instruction each = {.end = (start)};                                                 \
       (each).end < (stop) && decode_at(file, (each).end, &(each));)
