// Stack depot: keeps one copy of each distinct call stack, and gives it an id.
//
// Invariant: an entry's frames never change or move. Stacks are equal by their frames and flags,
//            never by hash alone. Ids count up from 1; a lost race leaves an entry nobody uses.
// Ordering:  a writer fills an entry, then links it with a releasing exchange, first into the list
//            and then into the tree. Readers follow both with acquire loads.
// Context:   runs inside malloc, with no lock. A depot of all zeros is empty.
#pragma once

#include "common/arena.h"

// A call stack, innermost first. Each frame is a return address minus 1.
struct mp_trace {
  const uint64_t *frames;
  uint32_t depth;
  uint32_t flags; // MEMPROF_STACK_*.
  uint64_t hash;  // Equal for equal stacks.
};

struct mp_site;

struct mp_stack {
  struct mp_stack *children[2];
  struct mp_stack *older;
  struct mp_site *sites; // For the recorder.
  uint64_t hash;
  uint32_t id;
  uint16_t depth;
  uint16_t flags;
  uint64_t frames[];
};

enum { MP_DEPOT_ROOT_BITS = 12 };

// A forest of binary trees that branch on successive bits of the hash, so it never needs resizing.
struct mp_depot {
  struct mp_stack *newest; // Has the highest id.
  struct mp_stack *roots[1 << MP_DEPOT_ROOT_BITS];
};

// Returns NULL when out of memory.
struct mp_stack *mp_depot_intern(struct mp_depot *depot, struct mp_arena *arena,
                                 const struct mp_trace *trace);

static inline bool mp_stack_matches(const struct mp_stack *stack, const struct mp_trace *trace) {
  __builtin_prefetch(stack->frames + trace->depth - 1);
  __builtin_prefetch(stack->frames + trace->depth / 2);
  if (stack->depth != trace->depth || stack->flags != trace->flags)
    return false;
  uint64_t difference = 0;
  for (size_t index = 0; index < trace->depth; index++)
    difference |= stack->frames[index] ^ trace->frames[index];
  return !difference;
}
