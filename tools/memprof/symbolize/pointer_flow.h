// Follows the pointer that a call returns through the instructions after it, by abstract
// interpretation: which registers and stack slots hold it, and what the code does with it.
//
// Invariant: only paths on which the pointer is not null are followed. After any other branch a
//            path ends at the next call, since that may not return.
#pragma once

#include "symbolize/elf_file.h"
#include "symbolize/machine_step.h"

// The code receives a block within a few instructions. This many also cover two rounds of a loop
// that fills it in.
enum { POINT_LIMIT = 128, SLOT_LIMIT = 4 };
#define VARYING_OFFSET INT32_MIN

// A place in the stack frame.
struct stack_slot {
  uint64_t base : 8; // NO_REGISTER for none.
  int64_t offset : 56;
};

// The state before one instruction on one path.
struct flow_point {
  uint64_t address;
  struct machine_step step;
  uint32_t holders;                          // A bit for each register that points into the block.
  int32_t offsets[REGISTER_COUNT];           // Where they point, or VARYING_OFFSET.
  struct stack_slot slots[SLOT_LIMIT];       // These point to the block's start.
  struct stack_slot sources[REGISTER_COUNT]; // The slot that each register was loaded from.
  bool has_tested_block;                     // The flags tell whether the pointer is null.
  bool has_branched;
};

struct pointer_flow {
  struct flow_point points[POINT_LIMIT];
  size_t count;
  uint32_t flags; // MEMPROF_FRAME_RETURNS, _KEEPS and _OFFSET.
};

// `start` is the call's return address, or the entry of a function that gets the pointer. `holders`
// has a bit for each register with the pointer there. `has_frame_pointer` is whether the function
// uses one.
void follow_pointer(struct pointer_flow *flow, const struct elf_file *binary, uint64_t start,
                    uint32_t holders, bool has_frame_pointer);

// Where in the block a register points: VARYING_OFFSET also if it does not.
static inline int32_t offset_in_block(const struct flow_point *point, unsigned number) {
  return number < REGISTER_COUNT && point->holders >> number & 1 ? point->offsets[number]
                                                                 : VARYING_OFFSET;
}

static inline bool slots_are_same(struct stack_slot first, struct stack_slot second) {
  return first.base != NO_REGISTER && first.base == second.base && first.offset == second.offset;
}

bool slot_holds_block(const struct flow_point *point, struct stack_slot slot);
