// The unwinder: walks the calling thread's stack, using cached rules from .eh_frame.
//
// Invariant: a walk is a sequence of reads, each at an address determined by the caller's stack
//            pointer and the values read earlier. A saved frame pointer (bp) is read only when a
//            rule needs it. So if the same reads give the same values, the stack is the same.
//            remembered.h relies on this.
// Threads:   for use by one thread at a time. A trace is valid until the next walk.
// Context:   runs inside malloc and in signal handlers, and takes no lock.
#pragma once

#include "base/compiler.h"
#include "format/depth_limit.h"
#include "unwind/full_unwinder.h"
#include "unwind/rule_cache.h"

// A call stack, innermost first. Each frame is a return address minus 1, with its module's tag
// (loader/modules.h) in the high bits.
struct mp_trace {
  const uint64_t *frames;
  uint32_t depth;
  uint32_t flags; // MEMPROF_STACK_*.
  uint64_t hash[2];
};

// Makes a trace and hashes it, two frames per 128-bit multiplication. `frames[depth]` is
// overwritten. The flags get a round of their own, since beside a frame they could cancel a
// difference in it.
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

// Adds flags without hashing again. The hash differs from mp_trace_of()'s with the same flags.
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
  MP_READS_PER_STEP = 3,               // At most: bp, a stored CFA and the return address.
};

struct mp_walker {
  uintptr_t caller_bp; // Kept in memory, so that a use of the register can be noted as a read.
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

// As mp_walk(), and also lists in `reads` every read after that of the caller's return address.
struct mp_trace mp_walk_noting_reads(struct mp_walker *walker, struct mp_caller caller,
                                     size_t depth_limit);
