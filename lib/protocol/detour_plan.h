// A detour plan says how to intercept an allocator that cannot be interposed, because it is built
// into the program or because the tool attaches to a running process. The tool makes the plan from
// the program's files, and the runtime carries it out.
//
// A function's first instructions are overwritten with a jump (the *detour*) to its *slot*, a small
// piece of generated code. The slot's stub calls our hook, passing the address of a trampoline as
// the sixth argument. The trampoline runs the overwritten instructions and jumps back into the
// function, so the hook can call the original.
//
// Invariant: slots are never unmapped, since a thread may still be in one long after the jump has
//            been removed. The same files at the same addresses always give the same slots.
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

// libc's functions that get detours after attaching: MAPPING(name). They are numbered after the
// allocator functions.
#define MP_MAPPING_FUNCTIONS(MAPPING) MAPPING(mmap) MAPPING(munmap) MAPPING(mremap) MAPPING(madvise)

enum {
  MP_LAST_ALLOCATOR_FUNCTION = MP_FUNCTION_COUNT - 1,
#define MP_NUMBER_MAPPING(name) MP_MAPPING_##name,
  MP_MAPPING_FUNCTIONS(MP_NUMBER_MAPPING)
};

struct mp_slot {
  uint8_t stub[24], trampoline[64];
  uint64_t hook, target; // Filled in by the runtime. The stub jumps to `target`.
  // Where the jump goes: at the function's start, or just after code that must stay.
  uint64_t entry;
  // An mp_allocator_function, or an MP_MAPPING_* number. mmap() has a sixth argument of its own,
  // which its stub moves to the register for the first floating-point argument.
  uint16_t function;
  // Set if callers that were compiled with the function may rely on registers that it does not
  // touch.
  bool keeps_registers;
  uint8_t jump[MP_JUMP_SIZE];
} __attribute__((aligned(MP_CACHE_LINE)));

// A mapping for the slots of one module, within a jump's reach of that module.
struct mp_area {
  uint64_t start;
  uint32_t count;
  bool is_mapped; // Whether an earlier attachment has mapped it already.
};

struct mp_detour_plan {
  char allocator[MEMPROF_ALLOCATOR_NAME_SIZE];
  uint64_t sample_interval, depth_limit; // Only for attaching.
  bool is_built_in;                      // Whether the allocator is linked into the executable.
  bool is_incomplete; // Whether some calls to the allocator cannot be intercepted.
  // Addresses of the allocator's functions, or 0: nallocx() or its like, mi_heap_visit_blocks() and
  // mallctl(). `control` is set only if jemalloc's own hooks are needed.
  uint64_t class_size, visit_blocks, control;
  uint32_t area_count, code_count, suspect_count;
  // Modules that seem to contain an allocator without detours. If one maps memory, it is in use.
  struct mp_range suspects[MP_SUSPECT_CAPACITY];
  struct mp_area areas[MP_AREA_CAPACITY];
  struct mp_range code[MP_CODE_CAPACITY]; // The code of the allocators, except glibc's.
  struct mp_slot slots[MP_SLOT_CAPACITY]; // In the order of the areas, and then a zeroed slot.
};
