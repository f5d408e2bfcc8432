#include "unwind/walk.h"

#include "unwind/frame_pointer.h"
#include "unwind/hint_marks.h"

#define WORD sizeof(uintptr_t)

struct position {
  struct mp_walker *walker;
  struct mp_stack_read *next_read; // NULL if reads are not noted.
  struct mp_range readable;        // The thread's own stack, or one page of another.
  uintptr_t last_probed;           // The last address probed on another stack, or 0.
  uintptr_t return_address, return_slot;
  uintptr_t sp;
  uintptr_t bp_slot; // Where this frame's bp is stored, or 0 if it is lost.
};

// A walk reads stack words that a sanitizer would consider out of bounds.
#define UNCHECKED __attribute__((no_sanitize("address", "alignment")))

UNCHECKED static inline uintptr_t load_word(uintptr_t address) {
  return *(const uintptr_t *)address; // NOLINT(clang-analyzer-core.NullDereference): it is probed.
}

MP_INLINE bool is_on_own_stack(const struct position *at, uintptr_t address) {
  return mp_range_holds(at->walker->probe.own, address);
}

MP_INLINE bool read_word(struct position *at, uintptr_t address, uintptr_t *value) {
  if (MP_UNLIKELY(!mp_range_holds(at->readable, address))) {
    at->readable = mp_stack_probe_around(&at->walker->probe, address);
    if (!at->readable.size)
      return at->walker->repeatable = false;
    at->last_probed = is_on_own_stack(at, address) ? 0 : address;
  }
  *value = load_word(address);
  if (at->next_read)
    *at->next_read++ = (struct mp_stack_read){(const uintptr_t *)address, *value};
  return true;
}

MP_INLINE bool read_bp(struct position *at, uintptr_t *bp) {
  if (MP_LIKELY(at->bp_slot != (uintptr_t)&at->walker->caller_bp))
    return read_word(at, at->bp_slot, bp);
  *bp = at->walker->caller_bp;
  if (at->next_read)
    *at->next_read++ = (struct mp_stack_read){&at->walker->caller_bp, *bp};
  return true;
}

MP_INLINE uintptr_t words_from(uintptr_t base, int words) { return base + (uintptr_t)words * WORD; }

MP_INLINE bool return_to(struct position *at, uintptr_t cfa, int return_words) {
  if (MP_UNLIKELY(cfa <= at->sp))
    return false;
  at->sp = cfa;
  at->return_slot = words_from(cfa, return_words);
  if (!read_word(at, at->return_slot, &at->return_address))
    return false;
  at->return_address = mp_unsigned(at->return_address);
  return true;
}

// A register may lead to the stack that started this fiber. That stack may be unmapped later, so a
// walk that jumps there must not be remembered.
MP_INLINE void note_stack_jump(struct position *at, uintptr_t from, uintptr_t to) {
  if (at->next_read && MP_UNLIKELY(to - from >= MP_SMALLEST_PAGE_SIZE) && !is_on_own_stack(at, to))
    at->walker->repeatable = false;
}

MP_INLINE void find_saved_bp(struct position *at, uintptr_t base, int words) {
  uintptr_t slot = words == MP_BP_LOST ? 0 : words_from(base, words);
  at->bp_slot = words == MP_BP_UNCHANGED ? at->bp_slot : slot;
}

// The interrupted code may be on another stack, so here the stack pointer need not grow.
MP_INLINE bool leave_signal_handler(struct position *at) {
  uintptr_t context = at->sp;
  at->bp_slot = context + mp_saved_by_signal(MP_REGISTER_BP);
  if (!read_word(at, context + mp_saved_by_signal(MP_REGISTER_SP), &at->sp) ||
      !read_word(at, context + mp_saved_by_signal(MP_REGISTER_PC), &at->return_address))
    return false;
  note_stack_jump(at, context, at->sp);
  at->return_address++; // The PC is the interrupted instruction, and lookups subtract 1.
  return true;
}

// Where calls do not push, a frame pointer does not show where its frame ends. If the caller's rule
// needs sp, derive it from the caller's own frame pointer. Failing that, assume that the frame ends
// right above the saved bp and return address.
MP_INLINE bool infer_stack_pointer(struct position *at) {
  struct mp_walker *walker = at->walker;
  const struct mp_frame_rule rule =
      mp_rule_cache_find(&walker->rules, at->return_address - 1)->rule;
  uintptr_t bp;
  if (rule.kind != MP_FRAME_FROM_SP)
    return true;
  if (rule.return_words == rule.bp_words + 1 && read_bp(at, &bp)) {
    const uintptr_t sp = words_from(bp, -rule.bp_words) - (uintptr_t)rule.cfa_offset;
    if (sp - at->sp <= MP_LARGEST_GUESSED_FRAME)
      at->sp = sp;
  }
  return mp_holds_return_address(words_from(at->sp + (uintptr_t)rule.cfa_offset, rule.return_words),
                                 &walker->rules, &walker->probe);
}

MP_INLINE bool follow_frame_pointer(struct position *at) {
  uintptr_t sp = at->sp, bp;
  if (!read_bp(at, &bp) || bp - sp > MP_LARGEST_GUESSED_FRAME)
    return false;
  note_stack_jump(at, sp, bp);
  at->bp_slot = bp;
  return return_to(at, bp + 2 * WORD, -1) &&
         mp_is_frame_pointer(bp, sp, at->return_address, &at->walker->rules, &at->walker->probe) &&
         (MP_CALLS_PUSH || infer_stack_pointer(at));
}

MP_INLINE bool follow_whole_row(struct position *at) {
  struct mp_walker *walker = at->walker;
  struct mp_registers *registers = &walker->registers;
  walker->repeatable = false;
  if (!mp_unwind_in_full(registers, at->sp, at->return_address, &walker->probe,
                         walker->rules.arena))
    return false;
  at->sp = registers->values[MP_REGISTER_SP];
  at->return_address = registers->values[MP_REGISTER_PC];
  walker->caller_bp = registers->values[MP_REGISTER_BP];
  at->bp_slot = registers->known >> MP_REGISTER_BP & 1 ? (uintptr_t)&walker->caller_bp : 0;
  return true;
}

MP_INLINE bool step(struct position *at, struct mp_frame_rule rule) {
  uintptr_t bp, cfa;
  if (MP_LIKELY(rule.kind == MP_FRAME_LINKED)) {
    // No address here depends on the rule, so the processor need not wait for its lookup.
    if (!read_bp(at, &bp))
      return false;
    note_stack_jump(at, at->sp, bp);
    at->bp_slot = bp;
    return return_to(at, bp + 2 * WORD, -1);
  }
  if (MP_LIKELY(rule.kind == MP_FRAME_FROM_SP)) {
    cfa = at->sp + (uintptr_t)rule.cfa_offset;
    find_saved_bp(at, cfa, rule.bp_words);
    return return_to(at, cfa, rule.return_words);
  }
  if (rule.kind == MP_FRAME_SIGNAL)
    return leave_signal_handler(at);
  if (rule.kind == MP_FRAME_NO_TABLE)
    return follow_frame_pointer(at);
  if (rule.kind == MP_FRAME_UNUSUAL)
    return follow_whole_row(at);
  if (rule.kind == MP_FRAME_MALFORMED || rule.kind == MP_FRAME_OUTERMOST || !read_bp(at, &bp))
    return false;
  note_stack_jump(at, at->sp, bp);
  cfa = bp + (uintptr_t)rule.cfa_offset;
  if (rule.kind == MP_FRAME_REALIGNED && !read_word(at, cfa, &cfa))
    return false;
  find_saved_bp(at, rule.kind == MP_FRAME_REALIGNED ? bp : cfa, rule.bp_words);
  return return_to(at, cfa, rule.return_words);
}

// Does what step() would, in a tighter loop, for a run of frames that have frame pointers and are
// known to be readable. Stores them from `frame` on, and returns the place for the next one, which
// is still before `end`.
MP_INLINE uint64_t *follow_links(struct position *at, uint64_t *frame, const uint64_t *end) {
  const struct mp_cached_rule *rules = at->walker->rules.rules;
  const size_t mask = at->walker->rules.mask;
  const uintptr_t top = mp_range_end(at->readable) - 2 * WORD;
  uintptr_t slot = at->bp_slot, return_address = at->return_address;
  for (; frame + 1 < end && return_address > 1; frame++) {
    const struct mp_cached_rule *cached = &rules[mp_rule_cache_home(mask, return_address - 1)];
    const uintptr_t bp = load_word(slot);
    if (cached->frame != return_address - 1 || cached->rule.kind != MP_FRAME_LINKED ||
        cached->rule.unrecorded || bp <= slot || bp > top)
      break;
    *frame = return_address - 1;
    return_address = load_word(bp + WORD);
    if (at->next_read) {
      *at->next_read++ = (struct mp_stack_read){(const uintptr_t *)slot, bp};
      *at->next_read++ = (struct mp_stack_read){(const uintptr_t *)(bp + WORD), return_address};
    }
    return_address = mp_unsigned(return_address);
    slot = bp;
  }
  at->bp_slot = slot;
  at->return_slot = slot + WORD;
  at->sp = slot + 2 * WORD;
  at->return_address = return_address;
  return frame;
}

MP_INLINE struct mp_trace walk(struct mp_walker *walker, struct mp_caller caller,
                               size_t depth_limit, bool noting) {
  struct position at = {.walker = walker,
                        .next_read = noting ? walker->reads : NULL,
                        .readable = walker->probe.own,
                        .return_address = mp_caller_return_address(caller),
                        .sp = caller.sp,
                        .bp_slot = (uintptr_t)&walker->caller_bp};
  if (MP_UNLIKELY(!is_on_own_stack(&at, caller.sp)))
    at.readable = mp_words_in_page_of(caller.sp - WORD);
  uint64_t *frame = walker->frames, *const end = frame + depth_limit;
  size_t unrecorded = 0;
  uint32_t flags = 0, hint = 0;
  walker->caller_bp = caller.bp;
  walker->repeatable = true;
  walker->registers.known = 0;

  while (at.return_address > 1) {
    const struct mp_cached_rule *cached = mp_rule_cache_find(&walker->rules, at.return_address - 1);
    const struct mp_frame_rule rule = cached->rule;
    if (MP_LIKELY(!rule.unrecorded) || ++unrecorded > MP_STEP_LIMIT - MP_DEPTH_LIMIT)
      *frame++ = cached->frame;
    else if (frame == walker->frames && !hint) // Blocks from a new_handler get no hint.
      hint = mp_hint_flags_at(at.return_address);
    if (MP_UNLIKELY(frame == end || !step(&at, rule))) {
      if (rule.kind != MP_FRAME_OUTERMOST)
        flags = frame == end ? MEMPROF_STACK_TOO_DEEP : MEMPROF_STACK_BROKEN;
      break;
    }
    if (rule.kind == MP_FRAME_LINKED && mp_range_holds(at.readable, at.bp_slot))
      frame = follow_links(&at, frame, end);
  }
  // A wrong table may have led just past the top of a fiber's stack, into its neighbour's.
  if (at.last_probed && at.last_probed == at.return_slot &&
      (flags == MEMPROF_STACK_BROKEN || at.return_address <= 1))
    walker->repeatable = false;
  if (noting)
    walker->read_count = (size_t)(at.next_read - walker->reads);
  return mp_trace_of(walker->frames, (size_t)(frame - walker->frames), flags | hint);
}

struct mp_trace mp_walk(struct mp_walker *walker, struct mp_caller caller, size_t depth_limit) {
  return walk(walker, caller, depth_limit, false);
}

struct mp_trace mp_walk_noting_reads(struct mp_walker *walker, struct mp_caller caller,
                                     size_t depth_limit) {
  return walk(walker, caller, depth_limit, true);
}
