#include "common/depot.h"

#include "common/bytes.h"

static struct mp_stack *add_entry(struct mp_depot *depot, struct mp_arena *arena,
                                  const struct mp_trace *trace) {
  size_t frames_size = trace->depth * sizeof *trace->frames;
  struct mp_stack *stack =
      mp_arena_take(arena, sizeof *stack + frames_size, _Alignof(struct mp_stack));
  if (!stack)
    return NULL;
  stack->hash = trace->hash;
  stack->depth = (uint16_t)trace->depth;
  stack->flags = (uint16_t)trace->flags;
  mp_move(stack->frames, trace->frames, frames_size);

  stack->older = MP_ACQUIRE(depot->newest);
  do
    stack->id = stack->older ? stack->older->id + 1 : 1;
  while (!MP_COMPARE_EXCHANGE(depot->newest, stack->older, stack));
  return stack;
}

struct mp_stack *mp_depot_intern(struct mp_depot *depot, struct mp_arena *arena,
                                 const struct mp_trace *trace) {
  struct mp_stack **link = &depot->roots[trace->hash >> (64 - MP_DEPOT_ROOT_BITS)];
  struct mp_stack *added = NULL;
  for (uint64_t turns = trace->hash << MP_DEPOT_ROOT_BITS;; turns <<= 1) {
    struct mp_stack *stack = MP_ACQUIRE(*link);
    if (!stack) {
      added = added ? added : add_entry(depot, arena, trace);
      if (!added || MP_COMPARE_EXCHANGE(*link, stack, added))
        return added;
    }
    if (stack->hash == trace->hash && mp_stack_matches(stack, trace))
      return stack;
    link = &stack->children[turns >> 63];
  }
}
