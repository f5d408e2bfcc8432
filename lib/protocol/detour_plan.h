// How the calls to an allocator that cannot be interposed are diverted: the tool makes this plan
// from the program's files, and the runtime follows it.
//
// A function's first instructions become a jump to its slot. The slot passes the call to a hook,
// with the address of a trampoline as the sixth argument. That has the instructions which the jump
// took the place of, and leads back into the function.
//
// Invariant: slots are never unmapped, since a thread may be in one long after the jump has gone.
//            The same files at the same addresses give the same slots.
#pragma once

#include "base/compiler.h"
#include "protocol/allocator_functions.h"

#include <memprof/extension_format.h>

#define MP_SLOTS_NAME "memprof slots"

enum {
  MP_AREA_CAPACITY = 8,
  MP_CODE_CAPACITY = 256,
  MP_SLOT_CAPACITY = 256,
  MP_SUSPECT_CAPACITY = 16
};

struct mp_slot {
  uint8_t stub[24], trampoline[64];
  uint64_t hook, target; // The runtime fills these in. The stub jumps to the second.
  uint64_t entry;        // Of the jump: the function's, or just after what must stay there.
  uint16_t function;
  // Callers that were compiled with the function may count on registers that it does not touch.
  bool keeps_registers;
  uint8_t jump[MP_JUMP_SIZE];
} __attribute__((aligned(MP_CACHE_LINE)));

// The slots of one module, within a jump of it.
struct mp_area {
  uint64_t start;
  uint32_t count;
  bool is_mapped; // By an earlier attachment.
};

struct mp_detour_plan {
  char allocator[MEMPROF_ALLOCATOR_NAME_SIZE];
  uint64_t sample_interval, depth_limit; // Only for attaching.
  bool is_built_in;
  bool is_incomplete;
  // Functions of the allocator, or 0. The last is given only if jemalloc's own hooks are needed.
  uint64_t class_size, visit_blocks, control;
  uint32_t area_count, code_count, suspect_count;
  // Modules that seem to have an allocator which is not diverted. It is in use if they map memory.
  struct mp_range suspects[MP_SUSPECT_CAPACITY];
  struct mp_area areas[MP_AREA_CAPACITY];
  struct mp_range code[MP_CODE_CAPACITY]; // Of an allocator that is built in.
  struct mp_slot slots[MP_SLOT_CAPACITY]; // In the order of the areas, and then one of zeros.
};
