#include "analysis/compare/budget_scope.h"

#include "analysis/graph/retention.h"
#include "analysis/sites/patterns.h"
#include "analysis/sites/site_types.h"
#include "base/compiler.h"

static bool is_own_peak(const struct analysis *whole, const struct budget *budget) {
  return budget->metric == METRIC_PEAK && (budget->function || has_filters(whole->options));
}

static uint64_t value_of(const struct analysis *whole, const struct budget *budget,
                         uint32_t stack) {
  return is_own_peak(whole, budget) ? MEASURE(whole->profile, stack, figures.own_peak_lower)
                                    : stack_value(whole, stack, budget->metric);
}

// Code that was built without --reads-and-writes counts accesses, but not as reads or writes.
static uint64_t accesses_of_either_kind(const struct profile *profile, uint32_t stack) {
  return mp_excess(MEASURE(profile, stack, mib.total_access_count),
                   saturating_add(MEASURE(profile, stack, figures.reads),
                                  MEASURE(profile, stack, figures.writes)));
}

static struct bounds total_of(const struct analysis *whole, const struct budget *budget,
                              const bool *counted) {
  if (is_own_peak(whole, budget))
    return own_peak_of(whole->profile, counted);
  uint64_t total = 0, unknown = 0;
  for (uint32_t stack = 0; stack < whole->profile->stacks->len; stack++) {
    if (counted[stack])
      add_to(&total, stack_value(whole, stack, budget->metric));
    if (counted[stack] && metrics[budget->metric].needs == NEEDS_SPLIT)
      add_to(&unknown, accesses_of_either_kind(whole->profile, stack));
  }
  if (budget->metric == METRIC_MAPPED) // No stack is known for these bytes.
    unknown = whole->profile->resident.mappings_beyond_highest;
  if (budget->metric == METRIC_RETAINED)
    total = retained_by(whole, counted);
  return (struct bounds){total, saturating_add(total, unknown)};
}

static enum membership membership_of(const struct profile *profile, const uint8_t *members,
                                     const struct stack *stack) {
  enum membership best = members ? OUTSIDE : INSIDE;
  for (size_t depth = 0; depth < stack->depth && best != INSIDE; depth++)
    best = MAX(best, members[profile_frames_of(profile, stack)[depth]]);
  return best;
}

static const struct call *innermost_call_with(const struct analysis *whole, const uint8_t *members,
                                              uint32_t number, enum membership member) {
  const struct stack *stack = profile_stack(whole->profile, number);
  for (size_t depth = 0; members && member != OUTSIDE && depth < stack->depth; depth++) {
    const uint32_t frame = profile_frames_of(whole->profile, stack)[depth];
    if (members[frame] == member)
      return analysis_call(whole, whole->symbols.calls_of_frame[frame].first);
  }
  return NULL;
}

struct scoped narrow_to_budget(const struct analysis *whole, const struct budget *budget) {
  const struct profile *profile = whole->profile;
  struct scoped scoped = {.whole = whole,
                          .sites = g_new(struct site, whole->sites->len),
                          .counted = g_new0(bool, profile->stacks->len + 1)};
  g_autofree uint8_t *members =
      budget->function && !budget_type(budget) ? frames_in_function(whole, budget->function) : NULL;
  g_autofree bool *of_type =
      budget_type(budget) ? stacks_of_types(whole, (char *[]){(char *)budget_type(budget), NULL})
                          : NULL;
  g_autofree bool *possible = g_new0(bool, profile->stacks->len + 1);
  uint64_t largest_uncertain = 0;
  for (size_t number = 0; number < whole->sites->len; number++) {
    struct site *site = &scoped.sites[number];
    *site = *analysis_site(whole, number);
    uint64_t *sum = &site->values[budget->metric];
    *sum = 0;
    FOR_EACH_STACK_OF(stack, whole, site) {
      const enum membership member =
          of_type && !of_type[stack]
              ? OUTSIDE
              : membership_of(profile, members, profile_stack(profile, stack));
      const uint64_t value = value_of(whole, budget, stack);
      scoped.has_stacks |= scoped.counted[stack] = member == INSIDE;
      possible[stack] =
          member || (!of_type && profile_stack(profile, stack)->flags & MEMPROF_STACK_CUT);
      scoped.is_saturated |= possible[stack] && budget->metric == METRIC_ACCESSES &&
                             MEASURE(profile, stack, figures.saturated_blocks);
      if (member == INSIDE) {
        add_to(sum, value);
      } else if (possible[stack] && value >= largest_uncertain) {
        largest_uncertain = value;
        scoped.is_uncertain = true;
        scoped.uncertainty = member;
        scoped.uncertain_call = innermost_call_with(whole, members, stack, member);
      }
    }
    if (!is_own_peak(whole, budget))
      *sum = MIN(*sum, analysis_site(whole, number)->values[budget->metric]);
  }
  if ((of_type || whole->options->types) && mark_lookalikes(whole, scoped.counted, possible) &&
      !scoped.is_uncertain)
    scoped.is_uncertain = true, scoped.uncertainty = MAYBE_OF_TYPE;
  scoped.total = total_of(whole, budget, scoped.counted);
  scoped.with_uncertain =
      scoped.is_uncertain ? total_of(whole, budget, possible).upper : scoped.total.upper;
  for (size_t number = 0; is_own_peak(whole, budget) && number < whole->sites->len; number++) {
    uint64_t *sum = &scoped.sites[number].values[METRIC_PEAK];
    *sum = MIN(*sum, scoped.total.lower);
  }
  return scoped;
}

bool function_exists(const struct analysis *analysis, const char *pattern) {
  for (uint32_t number = 0; number < analysis->symbols.calls->len; number++)
    if (function_matches(pattern, analysis_call(analysis, number)))
      return true;
  return modules_have_function(analysis->profile, &analysis->options->places, NULL,
                               function_matches, pattern);
}
