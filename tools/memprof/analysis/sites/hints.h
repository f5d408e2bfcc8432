// What the compiler's hints could do for a program, and what they did.
#pragma once

#include "analysis/sites/findings.h"

static inline enum memprof_maker maker_of(const struct stack *stack) {
  return stack->flags >> MEMPROF_MAKER_SHIFT & (MEMPROF_MAKER_COUNT - 1);
}

// Bytes at the peak, or bytes allocated if the profile has no peak. FIGURE(name), as in JSON.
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

// `roles` may be NULL for all stacks, and `rebuilt` for the programs.
struct outlook outlook_of(const struct profile *profile, const struct stack_role *roles,
                          const struct module *rebuilt, struct cold_rule rule);

// The outlook with thresholds that fit the length of the run. Returns whether they are better.
bool propose_rule(const struct profile *profile, const struct stack_role *roles,
                  const struct module *rebuilt, const struct outlook *present,
                  struct outlook *proposed);

bool is_worth_hinting(const struct outlook *outlook);

// The cold bytes that can take a hint, and those that perhaps can.
static inline uint64_t at_most_movable(const struct outlook *outlook) {
  return saturating_add(outlook->movable, outlook->unknown);
}

// By maker from MEMPROF_HINTED_COLD on; all the rest are at MEMPROF_MAKER_UNKNOWN.
struct hint_totals {
  bool has_hints;
  uint64_t peak[MEMPROF_MAKER_COUNT], bytes[MEMPROF_MAKER_COUNT];
};
struct hint_totals total_hints(const struct analysis *analysis);

examiner examine_unhintable, examine_wrongly_cold, examine_missed_cold;
