// What one machine instruction does to pointers in registers and memory. Each processor's
// machine_step.c, in tools/memprof/arch, defines the function and the constant.
//
// Registers have their DWARF numbers. Only whole general registers can hold a pointer.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { REGISTER_COUNT = 32, NO_REGISTER = REGISTER_COUNT };

extern const struct calling_convention {
  uint8_t result, first_argument, second_argument, stack_pointer, frame_pointer;
  uint32_t preserved; // A bit for each register that a call leaves as it was.
  uint8_t instruction_alignment;
  bool reserves_frame_pointer; // Whether no function uses it as an ordinary register.
} calling_convention;

enum step_kind {
  STEP_OTHER,
  STEP_ADD,    // `value` = the address.
  STEP_NUMBER, // `value` = `offset`. Only x86-64 has this kind.
  STEP_LOAD,   // `value` = the word at the address.
  STEP_STORE,  // Writes `size` bytes at the address: `value` and `second`, if they are registers.
  STEP_TEST,   // Compares `value`, or else the word at the address, with zero.
  STEP_BRANCH, // To `target`, or on. `value`, if it is a register, is compared with zero first.
  STEP_JUMP,   // To `target`.
  STEP_CALL,   // Of `target`, which is 0 if the call is indirect.
  STEP_RETURN,
  STEP_UNKNOWN, // An indirect jump, a trap or no instruction.
};

struct machine_step {
  enum step_kind kind;
  uint8_t length;
  uint8_t value, second;
  // The address is `base` + `offset`, plus an unknown amount if it `is_indexed`. Without a base,
  // it is that of a global. `index` is a register that is added unscaled, if there is one.
  uint8_t base, index;
  bool is_indexed;
  int64_t offset;
  uint32_t size;
  int32_t base_change; // What a store adds to its base afterwards.
  uint32_t written;    // A bit for each register that changes.
  bool changes_flags;
  enum { TAKEN_IF_OTHER, TAKEN_IF_ZERO, TAKEN_IF_NOT_ZERO } condition;
  uint64_t target;
  uint64_t target_slot; // The global that an indirect jump or call reads, on x86-64. Otherwise 0.
};

// Decodes the instruction in `bytes`, which lies at `address`.
struct machine_step decode_step(const uint8_t *bytes, size_t size, uint64_t address);

#define EMPTY_STEP                                                                                 \
  ((struct machine_step){                                                                          \
      .value = NO_REGISTER, .second = NO_REGISTER, .base = NO_REGISTER, .index = NO_REGISTER})
