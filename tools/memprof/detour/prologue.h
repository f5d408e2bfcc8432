// Moves the first instructions of a function into a slot, to make room for a jump there. The
// processor's folder in lib/arch defines the functions.
#pragma once

#include "detour/code.h"
#include "protocol/detour_plan.h"

// Addresses are the file's.
struct prologue {
  uint64_t entry; // Where the jump goes.
  enum mp_allocator_function function;
  uint8_t bytes[MP_JUMP_SIZE];
  // What does the same elsewhere. Each of `references` is a distance that is still to be filled in.
  uint8_t code[sizeof((struct mp_slot *)0)->trampoline], size;
  struct reference {
    uint8_t place, end; // The distance is from `end`. If that is 0, the whole address goes there.
    uint64_t address;
  } references[2 * MP_JUMP_SIZE];
  uint8_t reference_count;
  uint8_t moved_to[MP_JUMP_SIZE]; // For each offset but 0 that an instruction begins at; else 0.
};

// Returns false if that would not be safe.
bool prologue_move(struct prologue *prologue, const struct elf_file *file,
                   struct function function);

// For a slot that will lie at `address`, within a jump of the whole module.
void prologue_fill_slot(const struct prologue *prologue, uint64_t bias, uint64_t address,
                        struct mp_slot *slot);
