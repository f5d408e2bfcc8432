#include "base/lock_free_stack.h"

// Links are aligned to 8 bytes. The change counter takes the bits that their addresses do not use.
enum { ALIGNMENT_BITS = 3, COUNT_BITS = 64 - MP_ADDRESS_BITS + ALIGNMENT_BITS };

static struct mp_lock_free_link *link_of(uint64_t top) {
  return (struct mp_lock_free_link *)(top >> COUNT_BITS << ALIGNMENT_BITS);
}

static uint64_t top_after(uint64_t top, const struct mp_lock_free_link *link) {
  return (uintptr_t)link >> ALIGNMENT_BITS << COUNT_BITS | ((top + 1) & ((1u << COUNT_BITS) - 1));
}

void mp_lock_free_push(struct mp_lock_free_stack *stack, struct mp_lock_free_link *link) {
  uint64_t top = MP_LOAD(stack->top);
  do
    MP_STORE(link->next, link_of(top));
  while (!MP_COMPARE_EXCHANGE(stack->top, top, top_after(top, link)));
}

struct mp_lock_free_link *mp_lock_free_pop(struct mp_lock_free_stack *stack) {
  uint64_t top = MP_ACQUIRE(stack->top);
  struct mp_lock_free_link *link;
  do
    link = link_of(top);
  while (link && !MP_COMPARE_EXCHANGE(stack->top, top, top_after(top, MP_LOAD(link->next))));
  return link;
}
