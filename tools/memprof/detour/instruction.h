// One instruction of a module's file. The processor's folder in lib/arch defines the functions.
#pragma once

#include "base/compiler.h"
#include "symbolize/elf_file.h"

enum { OPERAND_READ = 1, OPERAND_WRITTEN = 2 };

struct instruction {
  uint64_t address, end;
  const uint8_t *bytes;
  bool leaves;      // It is a call, or a jump that is always taken.
  uint64_t target;  // Of a direct jump or call, or 0.
  uint64_t operand; // The variable that it uses, or that it has its target from, or 0.
  // Where an address takes several instructions: what those before have put in each register.
  struct known_register {
    uint64_t value, source;
  } registers[32];
};

// `instruction` is zeros, or the one that ran before.
bool decode_at(const struct elf_file *file, uint64_t address, struct instruction *instruction);

unsigned use_of_operand(const struct instruction *instruction);

// These two do not know where instructions begin, and are much quicker than decoding. The first
// gives the target if the bytes would be a direct call or jump, and otherwise 0.
uint64_t apparent_target(const uint8_t code[MP_JUMP_SIZE], uint64_t address);
bool may_store_to_any(const uint8_t *code, struct mp_range extent, GHashTable *variables);

#define FOR_EACH_INSTRUCTION(each, file, start, stop)                                              \
  for (struct instruction each = {.end = (start)};                                                 \
       (each).end < (stop) && decode_at(file, (each).end, &(each));)
