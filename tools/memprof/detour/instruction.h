// Decodes the machine instructions of an ELF file, as far as detours need. Each processor's
// decoding.c, in tools/memprof/arch, defines the functions.
//
// Terms:     detour: a jump patched over the start of a function (protocol/detour_plan.h).
#pragma once

#include "base/compiler.h"
#include "symbolize/elf_file.h"

enum { OPERAND_READ = 1, OPERAND_WRITTEN = 2 };

struct instruction {
  uint64_t address, end;
  const uint8_t *bytes;
  bool leaves;      // True for a call or an unconditional jump.
  uint64_t target;  // Of a direct jump or call, or 0.
  uint64_t operand; // The address of the global that it accesses or jumps through, or 0.
  // For processors that build an address in several instructions: what earlier instructions have
  // put in each register, and the address that they loaded it from.
  struct known_register {
    uint64_t value, source;
  } registers[32];
};

// On entry `instruction` is zeros, or the previous instruction. Returns false if there is no valid
// instruction at `address`.
bool decode_at(const struct elf_file *file, uint64_t address, struct instruction *instruction);

// Returns OPERAND_READ, OPERAND_WRITTEN, both or neither.
unsigned use_of_operand(const struct instruction *instruction);

// The target if these bytes are a direct call or jump, and otherwise 0. This is much quicker than
// decoding, but cannot know whether an instruction really begins here.
uint64_t apparent_target(const uint8_t code[MP_JUMP_SIZE], uint64_t address);

// A quick filter before decoding: false if the code cannot store to any address in `variables`.
bool may_store_to_any(const uint8_t *code, struct mp_range extent, GHashTable *variables);

#define FOR_EACH_INSTRUCTION(each, file, start, stop)                                              \
  for (struct instruction each = {.end = (start)};                                                 \
       (each).end < (stop) && decode_at(file, (each).end, &(each));)
