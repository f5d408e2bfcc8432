// Remembered stacks: recognises a stack that this thread has walked before, without walking it.
//
// A walk is a sequence of reads (see walk.h), so past walks form a decision tree. Its root is
// chosen by the caller's stack pointer and return address, which often settle the matter alone.
// A branch lists the remaining reads of the first walk that took it. Repeating those needs no
// rules, and no read waits for another. Where a value differs, that place and value choose the
// next branch.
//
// Invariant: reads are repeated in order and stop at the first difference, so this reads only
//            what a walk would. That makes longjmp and freed fibers safe, and the answer exact.
//            It is only a cache, and must be cleared with the rule cache.
// Ownership: one thread at a time.
#pragma once

#include "unwind/walk.h"

struct mp_branch {
  uintptr_t place; // The read that differed, or the stack pointer in a root.
  uintptr_t value;
  struct mp_branch *next; // In the same bucket.
  uint32_t reads_before;
  int32_t credit; // In a root: positive while its tree has been quicker than walking.
  // The last read always differs: it is of `always_zero`, and its value is the answer.
  struct mp_stack_read reads[];
};

struct mp_remembered {
  struct mp_branch **buckets;
  unsigned bucket_shift;
  uintptr_t always_zero;
  char *room; // The buckets, then the branches.
  size_t room_size;
  size_t room_used;
  int64_t earned; // The credit of all trees since it was cleared.
  struct mp_branch *no_buckets[2];
};

// Where a search ended without an answer.
struct mp_dead_end {
  struct mp_branch *root;
  const struct mp_branch *branch; // NULL if there is no root.
  uintptr_t place;
  uintptr_t value;
  bool worth_adding;
};

// Each branch taken costs about as much as walking a few frames.
enum {
  MP_CREDIT_LIMIT = 1 << 14,
  MP_CREDIT_PER_BRANCH = 8,
};

// `remembered` starts as zeros.
void mp_remembered_init(struct mp_remembered *remembered);
void mp_remembered_clear(struct mp_remembered *remembered);

// Before another thread uses it, since the stack that it read may be gone.
void mp_remembered_hand_over(struct mp_remembered *remembered);

// Adds the walk just noted by `walker`, which the search could not finish. `answer` is not NULL.
void mp_remembered_add(struct mp_remembered *remembered, const struct mp_dead_end *dead_end,
                       const struct mp_walker *walker, void *answer);

MP_INLINE struct mp_branch **mp_remembered_bucket(const struct mp_remembered *remembered,
                                                  uintptr_t place, uintptr_t value) {
  return &remembered
              ->buckets[(place + (value << 17)) * MP_HASH_MULTIPLIER >> remembered->bucket_shift];
}

MP_INLINE struct mp_branch *mp_remembered_branch(const struct mp_remembered *remembered,
                                                 uintptr_t place, uintptr_t value) {
  struct mp_branch *branch = *mp_remembered_bucket(remembered, place, value);
  while (branch && MP_UNLIKELY((branch->place ^ place) | (branch->value ^ value)))
    branch = branch->next;
  return branch;
}

// Returns the first read that now gives another value, and that value.
MP_INLINE const struct mp_stack_read *mp_first_difference(const struct mp_stack_read *read,
                                                          uintptr_t *value) {
  for (;; read += 4) {
#pragma GCC unroll 4
    for (size_t index = 0; index < 4; index++)
      if (MP_UNLIKELY((*value = *read[index].address) != read[index].value))
        return read + index;
  }
}

void *mp_remembered_search_on(struct mp_remembered *remembered, struct mp_dead_end *dead_end);

// Returns the answer that was added for the caller's stack, or NULL and where the search ended.
MP_INLINE void *mp_remembered_search(struct mp_remembered *remembered, struct mp_walker *walker,
                                     struct mp_caller caller, struct mp_dead_end *dead_end) {
  uintptr_t place = caller.sp, value = mp_caller_return_address(caller);
  struct mp_branch *root = mp_remembered_branch(remembered, place, value);
  if (MP_LIKELY(root && root->credit > 0)) {
    walker->caller_bp = caller.bp;
    const struct mp_stack_read *read = mp_first_difference(root->reads, &value);
    if (MP_LIKELY(read->address == &remembered->always_zero)) {
      root->credit += root->credit < MP_CREDIT_LIMIT ? MP_CREDIT_PER_BRANCH : 0;
      return (void *)read->value;
    }
    place = (uintptr_t)read;
  }
  *dead_end = (struct mp_dead_end){root, root, place, value, true};
  return root ? mp_remembered_search_on(remembered, dead_end) : NULL;
}
