// Relocates the first instructions of a function into a trampoline, to make room for a detour's
// jump. The trampoline runs those instructions and jumps back into the function. Each processor's
// prologue.c, in tools/memprof/arch, defines the functions.
//
// Terms:     detour: a jump patched over the start of a function (protocol/detour_plan.h).
#pragma once

#include "detour/code.h"
#include "protocol/detour_plan.h"

// All addresses are virtual addresses in the file, without a load bias.
struct prologue {
  uint64_t entry;              // Where the jump goes.
  unsigned function;           // As in mp_slot.
  uint8_t bytes[MP_JUMP_SIZE]; // The original bytes that the jump overwrites.
  // The trampoline. Each of `references` is a relocation, applied once the slot's address is known.
  uint8_t code[sizeof((struct mp_slot *)0)->trampoline], size;
  struct reference {
    // Offsets in `code`. `place` gets the distance from `end` to `address`, or the absolute address
    // if `end` is 0.
    uint8_t place, end;
    uint64_t address;
  } references[2 * MP_JUMP_SIZE];
  uint8_t reference_count;
  // Maps the offset of each overwritten instruction but the first to its offset in `code`. Else 0.
  uint8_t moved_to[MP_JUMP_SIZE];
};

// Fills in `prologue`, but for its `function`. Returns false if the instructions cannot be moved
// safely.
bool prologue_move(struct prologue *prologue, const struct elf_file *file,
                   struct function function);

// Fills in a slot that will be mapped at `address`, which must be within a jump's reach of the
// whole module.
void prologue_fill_slot(const struct prologue *prologue, uint64_t bias, uint64_t address,
                        struct mp_slot *slot);
