// Walks the calling thread's stack by unwind rules.
//
// Invariant: a walk is a sequence of reads in which each address follows from the caller's stack
//            pointer and the values read before. A saved bp is read only when a rule needs it.
//            So a stack on which the same reads give the same values is the same stack.
// Ownership: one thread at a time. A trace is good until the next walk.
// Context:   runs inside malloc and in signal handlers, and takes no lock.
#pragma once

#include "base/compiler.h"
#include "format/depth_limit.h"
#include "unwind/full_unwinder.h"
#include "unwind/rule_cache.h"

// A call stack, innermost first. Each frame is a return address minus 1, with its module's tag.
struct mp_trace {
  const uint64_t *frames;
  uint32_t depth;
  uint32_t flags; // MEMPROF_STACK_*.
  uint64_t hash[2];
};

// Two frames at a time, by one wide multiplication. The place after the last frame must be spare.
// The flags have the last round to themselves: beside a frame, they could cancel its difference.
MP_INLINE struct mp_trace mp_trace_of(uint64_t *frames, size_t depth, uint32_t flags) {
  uint64_t low = MP_HASH_MULTIPLIER, high = ~MP_HASH_MULTIPLIER * 3;
  frames[depth] = 0;
  for (size_t index = 0; index < depth + 2; index += 2) {
    const uint64_t left = low ^ (index < depth ? frames[index] : flags),
                   right = high ^ (index < depth ? frames[index + 1] : depth);
    low = (uint64_t)((unsigned __int128)left * right >> 64) + (right ^ MP_HASH_MULTIPLIER);
    high = left * right + (left << 32 | left >> 32);
  }
  struct mp_trace trace = {frames, (uint32_t)depth, flags, {low, high}};
  return trace;
}

// Quicker than hashing again. Its hash is not that of mp_trace_of() with the same flags.
MP_INLINE struct mp_trace mp_trace_with_flags(struct mp_trace trace, uint32_t flags) {
  trace.flags |= flags;
  trace.hash[0] += flags;
  return trace;
}

struct mp_stack_read {
  const uintptr_t *address;
  uintptr_t value;
};

enum {
  MP_STEP_LIMIT = MP_DEPTH_LIMIT + 64, // Unrecorded frames take steps too.
  MP_READS_PER_STEP = 3,
};

struct mp_walker {
  uintptr_t caller_bp; // In memory, so that using it is a read like any other.
  size_t read_count;
  bool repeatable; // False if the last walk read registers, or memory that may not stay readable.
  struct mp_rule_cache rules;
  struct mp_stack_probe probe;
  struct mp_registers registers;
  uint64_t frames[MP_DEPTH_LIMIT + 1];
  struct mp_stack_read reads[MP_STEP_LIMIT * MP_READS_PER_STEP];
};

// `depth_limit` is from 1 to MP_DEPTH_LIMIT.
struct mp_trace mp_walk(struct mp_walker *walker, struct mp_caller caller, size_t depth_limit);

// The same, and lists in `reads` all that it read after the caller's return address.
struct mp_trace mp_walk_noting_reads(struct mp_walker *walker, struct mp_caller caller,
                                     size_t depth_limit);
