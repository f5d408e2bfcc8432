// The figures that --listen serves: for each call stack, what all processes have allocated since
// recording began, and what the running ones have in use.
//
// Invariant: a stack's allocated objects and bytes never fall, since collectors subtract one scrape
//            from the next. Each profile of a process adds only its rise over that process's last,
//            so a profile that is read twice or not at all makes nothing count twice.
#pragma once

#include "export/pprof_message.h"
#include "serve/current.h"

// Stands for the callers of stacks that were folded together. It is the only frame of stack
// ALL_FOLDED.
#define FOLDED_FRAME "[other stacks]"
enum { ALL_FOLDED = 0 };

struct counted_stack {
  uint32_t first_location, depth; // In `stack_locations`, innermost first.
  // The stack into which this one can be folded, which has a lower number: its site under
  // FOLDED_FRAME, or for such a stack ALL_FOLDED.
  uint32_t folded;
};

struct go_values {
  int64_t of[SERVED_COLUMNS];
};

struct counters {
  struct pprof_frames frames;
  GArray *stacks;          // Of counted_stack. A stack keeps its number.
  GArray *values;          // Of go_values, by stack.
  GArray *stack_locations; // Locations in `frames`.
  GPtrArray *notes;        // On the running processes; each text once.
  uint64_t sample_interval;
  // Whether some running process has idle bytes to show, and whether one could not be watched.
  bool has_idle, lacks_idle;

  // The rest is private.
  struct index stack_index;
  GHashTable *numbers_by_key; // From a hash of profile_stack_keys() to a stack.
  GHashTable *processes;      // By identity, until the last profile has been counted.
  GQueue ended;               // Of ended_profile: those that are still to be counted.
  uint64_t update_count;
};

struct counters *counters_new(void);
void counters_free(struct counters *counters);

// Has the running processes write their profiles, and counts those and the last profiles of the
// processes that have ended.
bool counters_update(struct counters *counters, const struct source *source, GError **error);

static inline const struct counted_stack *counted_stack(const struct counters *counters,
                                                        size_t number) {
  return &g_array_index(counters->stacks, struct counted_stack, number);
}

static inline const uint32_t *counted_locations(const struct counters *counters,
                                                const struct counted_stack *stack) {
  return &g_array_index(counters->stack_locations, uint32_t, stack->first_location);
}

// Adds without overflowing, since the figures come from processes that are not trusted.
static inline int64_t add_clamped(int64_t left, int64_t right) {
  int64_t sum;
  return !__builtin_add_overflow(left, right, &sum) ? sum : right > 0 ? INT64_MAX : -INT64_MAX;
}
