#include "analysis/sites/hints.h"

// A rebuild is worth it from 1 MiB and a twentieth of the heap. A finding needs a hundredth, and a
// block is hot at ten times the cold threshold's density.
enum { LEAST_GAIN = 1 << 20, LEAST_GAIN_DIVISOR = 20, NOTABLE_DIVISOR = 100, HOT_FACTOR = 10 };

static uint64_t held_by(const struct profile *profile, uint32_t number) {
  return profile->has_extension ? MEASURE(profile, number, figures.peak_bytes)
                                : MEASURE(profile, number, mib.total_size);
}

static const struct module *module_of(const struct profile *profile, const struct stack *stack) {
  return stack->depth ? profile_frame(profile, *profile_frames_of(profile, stack))->module : NULL;
}

// The figure of the outlook in which the stack's cold bytes count. A library whose `new` already
// has hints is evidently rebuilt with the program.
static uint64_t *fate_of(struct outlook *outlook, const struct profile *profile,
                         const struct stack *stack, const struct module *rebuilt) {
  const struct module *module = module_of(profile, stack);
  const enum memprof_maker maker = maker_of(stack);
  return maker == MEMPROF_MAKER_UNKNOWN    ? &outlook->unknown
         : maker == MEMPROF_MADE_BY_MALLOC ? &outlook->from_malloc
         : (rebuilt ? module == rebuilt
                    : module && (module->is_program || maker != MEMPROF_MADE_BY_NEW))
             ? &outlook->movable
             : &outlook->from_library;
}

struct outlook outlook_of(const struct profile *profile, const struct stack_role *roles,
                          const struct module *rebuilt, struct cold_rule rule) {
  struct outlook outlook = {.rule = rule};
  g_autofree struct {
    uint64_t movable;
    bool has_others;
  } *calls = g_malloc0_n(profile->frames->len + 1, sizeof *calls);
  for (uint32_t number = 0; number < profile->stacks->len; number++) {
    const struct stack *stack = profile_stack(profile, number);
    const struct mp_mib mib = stack_mib(profile, number);
    if (!mib.alloc_count || !stack->depth)
      continue;
    const bool cold = is_cold(judge_coldness(rule, &mib, 0));
    const uint32_t frame = *profile_frames_of(profile, stack);
    calls[frame].has_others |= !cold;
    if (roles && roles[number].site == NONE)
      continue;
    uint64_t *fate = fate_of(&outlook, profile, stack, rebuilt);
    add_to(&outlook.heap, held_by(profile, number));
    add_to(fate, cold ? held_by(profile, number) : 0);
    add_to(&calls[frame].movable, cold && fate == &outlook.movable ? held_by(profile, number) : 0);
  }
  for (size_t frame = 0; frame < profile->frames->len; frame++)
    add_to(&outlook.needs_cloning, calls[frame].has_others ? calls[frame].movable : 0);
  return outlook;
}

bool is_worth_hinting(const struct outlook *outlook) {
  return at_most_movable(outlook) >= MAX(LEAST_GAIN, outlook->heap / LEAST_GAIN_DIVISOR);
}

static double with_one_digit(double value) {
  char text[G_ASCII_DTOSTR_BUF_SIZE];
  return g_ascii_strtod(g_ascii_formatd(text, sizeof text, "%.0e", value), NULL);
}

// Under the proposed rule, a block is cold if it lives for a third of the run and is read through
// at most four times in that period. Reading it through once takes an access for each 8 bytes.
bool propose_rule(const struct profile *profile, const struct stack_role *roles,
                  const struct module *rebuilt, const struct outlook *present,
                  struct outlook *proposed) {
  uint64_t duration = MAX(profile->run.duration, 3);
  for (uint32_t number = 0; !profile->has_extension && number < profile->stacks->len; number++)
    duration = MAX(duration, MEASURE(profile, number, mib.max_lifetime));
  const double lifetime = MIN(with_one_digit((double)duration / 3000), COMPILER_COLD_LIFETIME);
  const struct cold_rule rule = {MAX(with_one_digit(0.5 / lifetime), COMPILER_COLD_DENSITY),
                                 lifetime};
  *proposed = outlook_of(profile, roles, rebuilt, rule);
  return is_worth_hinting(proposed) &&
         at_most_movable(proposed) - at_most_movable(proposed) / 10 > at_most_movable(present);
}

struct hint_totals total_hints(const struct analysis *analysis) {
  struct hint_totals totals = {0};
  FOR_EACH_STACK(number, analysis) {
    const struct stack *stack = profile_stack(analysis->profile, number);
    const enum memprof_maker hint =
        maker_of(stack) >= MEMPROF_HINTED_COLD && maker_of(stack) <= MEMPROF_HINTED_HOT
            ? maker_of(stack)
            : MEMPROF_MAKER_UNKNOWN;
    totals.has_hints |= hint != MEMPROF_MAKER_UNKNOWN;
    add_to(&totals.peak[hint], MEASURE(analysis->profile, number, figures.peak_bytes));
    add_to(&totals.bytes[hint], MEASURE(analysis->profile, number, mib.total_size));
  }
  return totals;
}

// The outlook for the site's cold stacks that have no cold hint yet.
static struct outlook unhinted_of(const struct analysis *analysis, const struct site *site) {
  struct outlook outlook = {.heap = 0};
  FOR_EACH_STACK_OF(number, analysis, site) {
    const struct stack *stack = profile_stack(analysis->profile, number);
    if (!stack_value(analysis, number, METRIC_COLD) || maker_of(stack) == MEMPROF_HINTED_COLD)
      continue;
    add_to(fate_of(&outlook, analysis->profile, stack, NULL), held_by(analysis->profile, number));
    add_to(&outlook.needs_cloning, maker_of(stack) == MEMPROF_HINTED_AMBIGUOUS);
  }
  return outlook;
}

static bool is_notable(const struct analysis *analysis, uint64_t bytes) {
  return bytes > analysis->totals.values[usual_metric(analysis->profile)] / NOTABLE_DIVISOR;
}

bool examine_unhintable(const struct analysis *analysis, const struct site *site,
                        struct finding *finding) {
  const struct outlook own = unhinted_of(analysis, site);
  finding->bytes = MAX(own.from_malloc, own.from_library);
  finding->obstacle = own.from_malloc >= own.from_library ? MADE_BY_MALLOC : MADE_IN_LIBRARY;
  return is_notable(analysis, finding->bytes);
}

bool examine_missed_cold(const struct analysis *analysis, const struct site *site,
                         struct finding *finding) {
  const struct outlook own = unhinted_of(analysis, site);
  if (!is_notable(analysis, own.movable))
    return false;
  const bool maker_is_plain =
      maker_of(profile_stack(analysis->profile, heaviest_stack(analysis, site, METRIC_COLD))) ==
      MEMPROF_MADE_BY_NEW;
  finding->bytes = own.movable;
  finding->obstacle = own.needs_cloning ? NEEDS_CLONING
                      : maker_is_plain  ? NEW_WITHOUT_HINT
                                        : OTHER_HINT;
  return true;
}

// The density must be far over the threshold, so that a slightly shorter run does not cause this
// finding. Blocks that are only read through a few times are left out, since that keeps no page hot
// for long.
bool examine_wrongly_cold(const struct analysis *analysis, const struct site *site,
                          struct finding *finding) {
  uint64_t bytes = 0, accesses = 0;
  FOR_EACH_STACK_OF(number, analysis, site) {
    const struct mp_mib mib = stack_mib(analysis->profile, number);
    if (maker_of(profile_stack(analysis->profile, number)) == MEMPROF_HINTED_COLD &&
        mib.total_access_count > mib.total_size / 2 &&
        mean_lifetime_density(&mib) >= HOT_FACTOR * analysis->options->cold_rule.density)
      add_to(&bytes, mib.total_size), add_to(&accesses, mib.total_access_count);
  }
  finding->bytes = bytes;
  finding->accesses = accesses;
  return accesses > analysis->totals.values[METRIC_ACCESSES] / NOTABLE_DIVISOR / 10;
}
