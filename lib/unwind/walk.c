#include "unwind/walk.h"

#include <sys/ucontext.h>

#define WORD sizeof(uintptr_t)
#define SAVED_BY_SIGNAL(name) offsetof(ucontext_t, uc_mcontext.gregs[name])

struct position {
  struct mp_walker *walker;
  struct mp_stack_read *next_read; // NULL if reads are not noted.
  uintptr_t return_address;
  uintptr_t sp;
  uintptr_t bp_slot; // Where this frame's rbp is stored, or 0 if it is lost.
};

// A sanitizer has no say in which stack words a walk may read.
#define UNCHECKED __attribute__((no_sanitize("address", "alignment")))

UNCHECKED static inline uintptr_t load_word(uintptr_t address) {
  return *(const uintptr_t *)address;
}

MP_INLINE bool read_word(struct position *at, uintptr_t address, uintptr_t *value) {
  if (MP_UNLIKELY(!mp_range_holds(at->walker->probe.window, address)) &&
      address != (uintptr_t)&at->walker->caller_bp &&
      !mp_stack_probe_slow(&at->walker->probe, address)) {
    at->walker->repeatable = false;
    return false;
  }
  *value = load_word(address);
  if (at->next_read)
    *at->next_read++ = (struct mp_stack_read){(const uintptr_t *)address, *value};
  return true;
}

MP_INLINE bool return_to(struct position *at, uintptr_t cfa) {
  if (MP_UNLIKELY(cfa <= at->sp))
    return false;
  at->sp = cfa;
  return read_word(at, cfa - WORD, &at->return_address);
}

MP_INLINE void find_saved_bp(struct position *at, uintptr_t base, int16_t offset) {
  uintptr_t slot = offset == MP_BP_LOST ? 0 : base + (uintptr_t)offset;
  at->bp_slot = offset == MP_BP_UNCHANGED ? at->bp_slot : slot;
}

// The interrupted code may be on another stack, so here the stack pointer need not grow.
MP_INLINE bool leave_signal_handler(struct position *at) {
  uintptr_t context = at->sp;
  at->bp_slot = context + SAVED_BY_SIGNAL(REG_RBP);
  if (!read_word(at, context + SAVED_BY_SIGNAL(REG_RSP), &at->sp) ||
      !read_word(at, context + SAVED_BY_SIGNAL(REG_RIP), &at->return_address))
    return false;
  at->return_address++; // This is the instruction itself, and not the one after a call.
  return true;
}

MP_INLINE bool step(struct position *at, struct mp_frame_rule rule) {
  uintptr_t bp, cfa;
  if (rule.kind == MP_FRAME_LINKED) {
    // No address here depends on the rule, so the processor need not wait for its lookup.
    if (!read_word(at, at->bp_slot, &bp))
      return false;
    at->bp_slot = bp;
    return return_to(at, bp + 2 * WORD);
  }
  if (MP_LIKELY(rule.kind == MP_FRAME_FROM_SP)) {
    cfa = at->sp + (uintptr_t)rule.cfa_offset;
    find_saved_bp(at, cfa, rule.bp_offset);
    return return_to(at, cfa);
  }
  if (rule.kind == MP_FRAME_SIGNAL)
    return leave_signal_handler(at);
  if (rule.kind == MP_FRAME_UNKNOWN || !read_word(at, at->bp_slot, &bp))
    return false;
  cfa = bp + (uintptr_t)rule.cfa_offset;
  if (rule.kind == MP_FRAME_REALIGNED && !read_word(at, cfa, &cfa))
    return false;
  find_saved_bp(at, rule.kind == MP_FRAME_REALIGNED ? bp : cfa, rule.bp_offset);
  return return_to(at, cfa);
}

MP_INLINE struct mp_trace walk(struct mp_walker *walker, struct mp_caller caller,
                               size_t depth_limit, bool noting) {
  struct position at = {walker, noting ? walker->reads : NULL, load_word(caller.sp - WORD),
                        caller.sp, (uintptr_t)&walker->caller_bp};
  size_t depth = 0, unrecorded = 0;
  uint32_t flags = 0;
  uint64_t hash = 0;
  walker->caller_bp = caller.bp;
  walker->repeatable = true;

  while (at.return_address > 1) {
    const struct mp_cached_rule *cached = mp_rule_cache_find(&walker->rules, at.return_address - 1);
    if (MP_LIKELY(!cached->rule.unrecorded) || ++unrecorded > MP_STEP_LIMIT - MP_DEPTH_LIMIT) {
      walker->frames[depth++] = cached->frame;
      hash = (hash << 7 | hash >> 57) + cached->frame * MP_HASH_MULTIPLIER;
    }
    if (cached->rule.kind == MP_FRAME_OUTERMOST)
      break;
    if (MP_UNLIKELY(depth == depth_limit || !step(&at, cached->rule))) {
      flags = depth == depth_limit ? MEMPROF_STACK_TOO_DEEP : MEMPROF_STACK_BROKEN;
      break;
    }
  }
  if (noting)
    walker->read_count = (size_t)(at.next_read - walker->reads);
  return (struct mp_trace){walker->frames, (uint32_t)depth, flags,
                           (hash ^ hash >> 32) * MP_HASH_MULTIPLIER};
}

struct mp_trace mp_walk(struct mp_walker *walker, struct mp_caller caller, size_t depth_limit) {
  return walk(walker, caller, depth_limit, false);
}

struct mp_trace mp_walk_noting_reads(struct mp_walker *walker, struct mp_caller caller,
                                     size_t depth_limit) {
  return walk(walker, caller, depth_limit, true);
}
