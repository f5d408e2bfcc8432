#include "analysis/sites/hints.h"

#include "support/text.h"

enum { LEAST_GAIN = 1 << 20, LEAST_GAIN_DIVISOR = 20, NOTABLE_DIVISOR = 100, HOT_FACTOR = 10 };

const char *const hint_names[MEMPROF_MAKER_COUNT] = {[MEMPROF_MAKER_UNKNOWN] = "none",
                                                     [MEMPROF_HINTED_COLD] = "cold",
                                                     [MEMPROF_HINTED_NOT_COLD] = "notcold",
                                                     [MEMPROF_HINTED_AMBIGUOUS] = "ambiguous",
                                                     [MEMPROF_HINTED_HOT] = "hot"};

static uint64_t held_by(const struct profile *profile, uint32_t number) {
  return profile->has_extension ? MEASURE(profile, number, figures.peak_bytes)
                                : MEASURE(profile, number, mib.total_size);
}

static const struct module *module_of(const struct profile *profile, const struct stack *stack) {
  return stack->depth ? profile_frame(profile, *profile_frames_of(profile, stack))->module : NULL;
}

// A library that has hints has been rebuilt.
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

static uint64_t at_most_movable(const struct outlook *outlook) {
  return saturating_add(outlook->movable, outlook->unknown);
}

bool is_worth_hinting(const struct outlook *outlook) {
  return at_most_movable(outlook) >= MAX(LEAST_GAIN, outlook->heap / LEAST_GAIN_DIVISOR);
}

static double with_one_digit(double value) {
  char text[G_ASCII_DTOSTR_BUF_SIZE];
  return g_ascii_strtod(g_ascii_formatd(text, sizeof text, "%.0e", value), NULL);
}

// A block is cold if it lives for a third of the run, and is gone over at most four times in such a
// time. One pass is an access for each 8 bytes.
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

#define SAY(...) g_ptr_array_add(lines, g_strdup_printf(__VA_ARGS__))

static struct words share_of_heap(const struct outlook *outlook, uint64_t bytes) {
  struct words words;
  g_snprintf(words.text, sizeof words.text, "%s (%s)", bytes_in_words(bytes).text,
             share_in_words(bytes, outlook->heap).text);
  return words;
}

GPtrArray *describe_outlook(const struct analysis *analysis) {
  GPtrArray *lines = g_ptr_array_new_with_free_func(g_free);
  const struct profile *profile = analysis->profile;
  struct outlook now =
                     outlook_of(profile, analysis->stack_roles, NULL, analysis->options->cold_rule),
                 other;
  const bool has_better = propose_rule(profile, analysis->stack_roles, NULL, &now, &other);
  SAY("Of %s %s, %s%s could move to pages of its own.", bytes_in_words(now.heap).text,
      profile->has_extension ? "held at the peak" : "allocated",
      at_most_movable(&now) ? "up to " : "", share_of_heap(&now, at_most_movable(&now)).text);
  if (at_most_movable(&now)) {
    SAY("A `new` gets no hint where its exception would run a destructor, unless with "
        "-fnew-infallible.");
    SAY("One that ends a function gets none unless it was profiled with "
        "-fno-optimize-sibling-calls.");
  }
  if (now.needs_cloning)
    SAY("%s of that may need -flto=thin: its `new` serves callers that are not cold too.",
        bytes_in_words(now.needs_cloning).text);
  if (now.unknown)
    SAY("For %s the profile does not tell `new` from malloc, which takes no hint.",
        bytes_in_words(now.unknown).text);
  if (now.from_malloc)
    SAY("%s is cold but from malloc, which takes no hint.",
        share_of_heap(&now, now.from_malloc).text);
  if (now.from_library)
    SAY("%s is cold but from `new` inside a shared library.",
        share_of_heap(&now, now.from_library).text);
  if (has_better)
    SAY("For a run of this length, try --cold-lifetime %g --cold-density %g: then up to %s could "
        "move.",
        other.rule.lifetime, other.rule.density,
        share_of_heap(&other, at_most_movable(&other)).text);
  else if (!is_worth_hinting(&now))
    SAY("There is nothing to gain: under 1 MiB or 5%% could move, also with --cold-lifetime %g "
        "--cold-density %g, which fit this run.",
        other.rule.lifetime, other.rule.density);
  return lines;
}

struct hint_totals total_hints(const struct analysis *analysis) {
  struct hint_totals totals = {0};
  FOR_EACH_STACK(number, analysis) {
    const struct stack *stack = profile_stack(analysis->profile, number);
    const enum memprof_maker hint =
        hint_names[maker_of(stack)] ? maker_of(stack) : MEMPROF_MAKER_UNKNOWN;
    totals.has_hints |= hint != MEMPROF_MAKER_UNKNOWN;
    add_to(&totals.peak[hint], MEASURE(analysis->profile, number, figures.peak_bytes));
    add_to(&totals.bytes[hint], MEASURE(analysis->profile, number, mib.total_size));
  }
  return totals;
}

// The site's stacks that are cold, by their fate. Those that are hinted so are left out.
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

char *examine_unhintable(const struct analysis *analysis, const struct site *site) {
  const struct outlook own = unhinted_of(analysis, site);
  if (!is_notable(analysis, MAX(own.from_malloc, own.from_library)))
    return NULL;
  return g_strdup_printf(
      "%s is cold, but %s.", bytes_in_words(MAX(own.from_malloc, own.from_library)).text,
      own.from_malloc >= own.from_library
          ? "from malloc. Only `new` takes a hint"
          : "its `new` is inside a shared library, which is not rebuilt with the program");
}

char *examine_missed_cold(const struct analysis *analysis, const struct site *site) {
  const struct outlook own = unhinted_of(analysis, site);
  if (!is_notable(analysis, own.movable))
    return NULL;
  const bool maker_is_plain =
      maker_of(profile_stack(analysis->profile, heaviest_stack(analysis, site, METRIC_COLD))) ==
      MEMPROF_MADE_BY_NEW;
  return g_strdup_printf(
      "%s was cold and had no cold hint. %s", bytes_in_words(own.movable).text,
      own.needs_cloning ? "Its `new` serves other callers too: build with -flto=thin."
      : maker_is_plain  ? "If an exception from its `new` would run a destructor, it takes "
                          "-fnew-infallible; if that serves other callers too, -flto=thin."
                        : "The build's profile or thresholds differ.");
}

// It is well over the threshold, so that a run that is a little shorter does not seem to differ.
// One pass over a block, however short its life, warms no page for long.
char *examine_wrongly_cold(const struct analysis *analysis, const struct site *site) {
  uint64_t bytes = 0, accesses = 0;
  FOR_EACH_STACK_OF(number, analysis, site) {
    const struct mp_mib mib = stack_mib(analysis->profile, number);
    if (maker_of(profile_stack(analysis->profile, number)) == MEMPROF_HINTED_COLD &&
        mib.total_access_count > mib.total_size / 2 &&
        mean_lifetime_density(&mib) >= HOT_FACTOR * analysis->options->cold_rule.density)
      add_to(&bytes, mib.total_size), add_to(&accesses, mib.total_access_count);
  }
  if (accesses <= analysis->totals.values[METRIC_ACCESSES] / NOTABLE_DIVISOR / 10)
    return NULL;
  return g_strdup_printf("%s was hinted cold and was hot, with %s of all accesses. Build with a "
                         "profile of a run like this one.",
                         bytes_in_words(bytes).text,
                         share_in_words(accesses, analysis->totals.values[METRIC_ACCESSES]).text);
}
