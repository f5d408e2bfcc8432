// The type of a stack's blocks, from what the code at its innermost frames does with the pointer.
// symbolize/frame_typing.h examines that code, and a profile carries the results beside its names.
//
// Invariant: a stack gets a type only if all its frames' answers agree and all its sizes fit.
#pragma once

#include "profile/block_types.h"

// The innermost frames that count. Without optimisation, a standard allocator is three frames from
// operator new, and wrappers of malloc are seldom nested deeper.
enum { TYPING_DEPTH = 6 };

// What the code at one frame says of the block that its call returns.
struct frame_type {
  const struct block_type *type; // May be NULL.
  uint32_t flags;                // MEMPROF_FRAME_* bits.
  bool is_examined;
};

// The requested sizes of a stack's blocks.
struct block_sizes {
  uint64_t min, max, total;
};

// Whether the frame's caller may know more about the block.
static inline bool passes_block_on(struct frame_type frame) {
  return frame.flags & MEMPROF_FRAME_RETURNS &&
         !(frame.flags & (MEMPROF_FRAME_ALLOCATOR | MEMPROF_FRAME_CONFLICT));
}

// `frames` are innermost first. Returns NULL if the type is unknown.
const struct block_type *type_of_frames(const struct frame_type *frames, size_t count,
                                        struct block_sizes sizes);
