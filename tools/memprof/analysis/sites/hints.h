// With a profile, clang can pass a hot or cold hint to `operator new`, so that cold blocks get
// pages of their own. This module predicts how much memory such hints could move, and checks the
// hints in a build that has them.
#pragma once

#include "analysis/sites/findings.h"

// Which function made the stack's blocks: malloc, plain `new`, or `new` with some hint.
static inline enum memprof_maker maker_of(const struct stack *stack) {
  return stack->flags >> MEMPROF_MAKER_SHIFT & (MEMPROF_MAKER_COUNT - 1);
}

// An *outlook* predicts what hints could gain. These are its figures, as FIGURE(name in JSON).
// `heap` is all bytes, and the others divide the cold bytes by whether a hint can move them. They
// are bytes at the peak, or bytes allocated if the profile has no peak.
#define OUTLOOK_FIGURES(FIGURE)                                                                    \
  FIGURE(heap)                                                                                     \
  FIGURE(movable)                                                                                  \
  FIGURE(needs_cloning) /* Of the movable: its `new` makes other blocks too. */                    \
  FIGURE(from_malloc)                                                                              \
  FIGURE(from_library)                                                                             \
  FIGURE(unknown) /* Cold, but the profile does not tell malloc from new. */

struct outlook {
  struct cold_rule rule;
#define OUTLOOK_FIELD(name) uint64_t name;
  OUTLOOK_FIGURES(OUTLOOK_FIELD)
};

// Predicts the effect of hints under `rule`. `roles` selects the stacks that pass the filters, or
// is NULL for all. `rebuilt` is the module that will be rebuilt, or NULL for the programs.
struct outlook outlook_of(const struct profile *profile, const struct stack_role *roles,
                          const struct module *rebuilt, struct cold_rule rule);

// Sets `proposed` to the outlook under thresholds that fit the length of the run. Returns whether
// it is clearly better than `present`.
bool propose_rule(const struct profile *profile, const struct stack_role *roles,
                  const struct module *rebuilt, const struct outlook *present,
                  struct outlook *proposed);

bool is_worth_hinting(const struct outlook *outlook);

// The cold bytes that can take a hint, and those that perhaps can.
static inline uint64_t at_most_movable(const struct outlook *outlook) {
  return saturating_add(outlook->movable, outlook->unknown);
}

// Bytes by the hint that they were allocated with. Those without a hint are at
// MEMPROF_MAKER_UNKNOWN.
struct hint_totals {
  bool has_hints;
  uint64_t peak[MEMPROF_MAKER_COUNT], bytes[MEMPROF_MAKER_COUNT];
};
struct hint_totals total_hints(const struct analysis *analysis);

// The examiners for the findings about hints.
examiner examine_unhintable, examine_wrongly_cold, examine_missed_cold;
