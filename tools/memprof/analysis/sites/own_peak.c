#include "analysis/sites/own_peak.h"

#include "base/compiler.h"
#include "support/units.h"

// A sweep-line algorithm. A stack that has a logical clock gives two step functions of time: the
// most and the least that it can have had live. The sweep finds the maximum of each sum. Ticks of
// different clocks cannot be compared, so their maxima may or may not have been simultaneous.

enum curve { MOST, LEAST, LEAST_OF_OTHERS, CURVES };

struct step {
  uint64_t clock, tick, bytes;
  uint8_t curve;
  bool is_up;
};

// From tick `first` to tick `last`, which is UINT64_MAX for the rest of the run.
static void add_interval(GArray *steps, uint64_t clock, enum curve curve, uint64_t first,
                         uint64_t last, uint64_t bytes) {
  if (!bytes || first > last)
    return;
  g_array_append_vals(steps, (&(struct step){clock, first, bytes, curve, true}), 1);
  if (last < UINT64_MAX)
    g_array_append_vals(steps, (&(struct step){clock, last + 1, bytes, curve, false}), 1);
}

static void add_steps(GArray *steps, const struct profile *profile, size_t stack,
                      enum curve curve) {
#define FIGURE(name) MEASURE(profile, stack, figures.name)
  const uint64_t clock = FIGURE(clock), last = FIGURE(last_tick);
  if (curve == MOST) {
    add_interval(steps, clock, curve, FIGURE(first_tick), last, FIGURE(own_peak_upper));
  } else {
    const uint64_t peak_last = MIN(FIGURE(own_peak_last_tick), last);
    add_interval(steps, clock, curve, FIGURE(own_peak_first_tick), peak_last,
                 FIGURE(own_peak_lower));
  }
  add_interval(steps, clock, curve, saturating_add(last, 1), UINT64_MAX, FIGURE(live_bytes));
#undef FIGURE
}

static int earlier_first(const void *left, const void *right) {
  const struct step *first = left, *second = right;
  return COMPARE(first->clock, second->clock) ?: COMPARE(first->tick, second->tick);
}

// At no time did the counted stacks hold more than the heap's peak, less what the others held.
static void sweep(GArray *steps, uint64_t heap_peak, struct bounds *bounds) {
  g_array_sort(steps, earlier_first);
  uint64_t sums[CURVES] = {0}, most = 0;
  for (size_t index = 0; index < steps->len; index++) {
    const struct step *step = &g_array_index(steps, struct step, index),
                      *next = index + 1 < steps->len ? step + 1 : NULL;
    sums[step->curve] += step->is_up ? step->bytes : -step->bytes;
    if (next && !earlier_first(step, next))
      continue;
    const uint64_t possible = MIN(sums[MOST], mp_excess(heap_peak, sums[LEAST_OF_OTHERS]));
    most = MAX(most, possible);
    bounds->lower = MAX(bounds->lower, sums[LEAST]);
    if (next && next->clock == step->clock)
      continue;
    add_to(&bounds->upper, most);
    most = sums[MOST] = sums[LEAST] = sums[LEAST_OF_OTHERS] = 0;
  }
}

// With a single clock, the heap's peak is exact and the ticks of any two stacks can be compared.
static bool has_one_clock(const struct profile *profile) {
  for (size_t stack = 0; stack < profile->stacks->len; stack++)
    if (MEASURE(profile, stack, mib.alloc_count) && MEASURE(profile, stack, figures.clock) != 1)
      return false;
  return true;
}

struct bounds own_peak_of(const struct profile *profile, const bool *counted) {
  g_autoptr(GArray) steps = g_array_new(FALSE, FALSE, sizeof(struct step));
  const bool uses_others = has_one_clock(profile);
  struct bounds bounds = {0, 0};
  uint64_t heap_peak = 0, at_heap_peak = 0, at_end = 0;
  for (size_t stack = 0; stack < profile->stacks->len; stack++) {
    add_to(&heap_peak, MEASURE(profile, stack, figures.peak_bytes));
    if (!counted[stack]) {
      if (uses_others && MEASURE(profile, stack, figures.clock))
        add_steps(steps, profile, stack, LEAST_OF_OTHERS);
      continue;
    }
    add_to(&at_heap_peak, MEASURE(profile, stack, figures.peak_bytes));
    add_to(&at_end, MEASURE(profile, stack, figures.live_bytes));
    bounds.lower = MAX(bounds.lower, MEASURE(profile, stack, figures.own_peak_lower));
    if (MEASURE(profile, stack, figures.clock)) {
      add_steps(steps, profile, stack, MOST);
      add_steps(steps, profile, stack, LEAST);
    } else {
      add_to(&bounds.upper, MEASURE(profile, stack, figures.own_peak_upper));
    }
  }
  sweep(steps, heap_peak, &bounds);
  // What many uses of a scope have left behind was never live in one of them.
  const bool counts_end = !profile->run.sample_interval && !profile->scopes.has_own_peaks;
  bounds.lower = MAX(bounds.lower, MAX(at_heap_peak, counts_end ? at_end : 0));
  bounds.upper = MAX(bounds.lower, MIN(bounds.upper, heap_peak));
  return bounds;
}
