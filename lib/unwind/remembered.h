// A cache that recognises a stack which this thread has walked before, without unwinding it again.
//
// A walk is a sequence of stack reads (see walk.h), so past walks form decision trees. The caller's
// stack pointer and return address select a tree's root. Each branch lists the remaining reads,
// with their values, of the first walk that took it. A search repeats those reads, which needs no
// unwind rules, and no read depends on another. If a value differs, that read and the new value
// select the next branch. If none differs, the branch has the answer: the key of the stack's entry
// in the ledger.
//
// A tree with many branches can be slower than walking. So each root has a credit, which rises with
// the reads saved and falls with the branches taken. A tree without credit is skipped for a while.
//
// Terms:     ledger: the memory in which a process records its figures (ledger/layout.h).
// Invariant: reads are repeated in order and stop at the first difference, so a search reads only
//            what a walk would. That makes the answer exact, and safe after longjmp or a freed
//            fiber. The cache must be cleared whenever the rule cache (rule_cache.h) is.
// Threads:   for use by one thread at a time.
#pragma once

#include "unwind/walk.h"

struct mp_branch {
  uintptr_t place; // The address of the mp_stack_read that differed. In a root, the stack pointer.
  // The value that was read instead. In a root, the return address.
  uintptr_t value;
  struct mp_branch *next; // The next branch in the same hash bucket.
  // The number of reads on the path to this branch.
  uint32_t reads_before;
  int32_t credit; // In a root: positive while its tree has been quicker than walking.
  // The last read is a sentinel that always differs: it reads `always_zero`, and expects the
  // answer.
  struct mp_stack_read reads[];
};

struct mp_remembered {
  struct mp_branch **buckets;
  unsigned bucket_shift;
  uintptr_t always_zero;
  char *room; // One mapping for the hash buckets, followed by the branches.
  size_t room_size;
  size_t room_used;
  int64_t earned; // The net credit of all trees since the cache was cleared.
  // Empty buckets, used until `room` is mapped.
  struct mp_branch *no_buckets[2];
};

// Where a search ended without an answer.
struct mp_dead_end {
  struct mp_branch *root;
  const struct mp_branch *branch; // NULL if there is no root.
  uintptr_t place;
  uintptr_t value;
  // False while the tree is being skipped.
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

// Empties and shrinks the cache for another thread, since the old thread's stack may be unmapped.
void mp_remembered_hand_over(struct mp_remembered *remembered);

// After a search has failed, adds the reads that `walker` has just noted. `answer` is not NULL.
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

// The slow path of mp_remembered_search(): continues past the root's branch.
void *mp_remembered_search_on(struct mp_remembered *remembered, struct mp_dead_end *dead_end);

// Returns the answer stored for the caller's stack. Otherwise returns NULL and fills in `dead_end`.
MP_INLINE void *mp_remembered_search(struct mp_remembered *remembered, struct mp_walker *walker,
                                     struct mp_caller caller, struct mp_dead_end *dead_end) {
  uintptr_t place = caller.sp, value = mp_caller_return_address(caller);
  struct mp_branch *root = mp_remembered_branch(remembered, place, value);
  if (MP_LIKELY(root && root->credit > 0)) {
    walker->caller_bp = caller.bp;
    const struct mp_stack_read *read = mp_first_difference(root->reads, &value);
    if (MP_LIKELY(read->address == &remembered->always_zero)) {
      if (MP_UNLIKELY(root->credit < MP_CREDIT_LIMIT))
        root->credit += MP_CREDIT_PER_BRANCH;
      return (void *)read->value;
    }
    place = (uintptr_t)read;
  }
  *dead_end = (struct mp_dead_end){root, root, place, value, true};
  return root ? mp_remembered_search_on(remembered, dead_end) : NULL;
}
