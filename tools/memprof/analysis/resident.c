#include "analysis/resident.h"

#include "support/text.h"

#define ADD(list, ...) g_ptr_array_add(list, g_strdup_printf(__VA_ARGS__))

enum { NAMES_SHOWN = 3, NOTABLE = 1 << 20, NOTABLE_SLACK = 16 << 20, LEAST_SHARE_DIVISOR = 20 };

#define NAME(constant, name) #name,
const char *const resident_part_names[] = {MEMPROF_RESIDENT_PARTS(NAME)};

char *describe_parts(const struct memprof_picture *rss_sample, const char *about) {
  GString *text = g_string_new(NULL);
  for (struct memprof_picture rest = *rss_sample; mp_rss_sample_total(&rest);) {
    size_t largest = 0;
    for (size_t part = 0; part < MEMPROF_IN_PROFILER; part++)
      largest = rest.parts[part] > rest.parts[largest] ? part : largest;
    g_string_append_printf(text, "%s%s %s%s", text->len ? ", " : "", resident_part_names[largest],
                           largest <= MEMPROF_IN_ALLOCATOR ? about : "",
                           bytes_in_words(rest.parts[largest]).text);
    rest.parts[largest] = 0;
  }
  return g_string_free(text, FALSE);
}

uint64_t briefly_resident(const struct memprof_picture *rss_sample) {
  const uint64_t total = mp_rss_sample_total(rss_sample);
  return rss_sample->ceiling > saturating_add(total, NOTABLE) ? rss_sample->ceiling : total;
}

static void describe_named(GPtrArray *lines, const struct profile *profile,
                           enum memprof_resident_part part, const char *label) {
  g_autoptr(GString) text = g_string_new(NULL);
  for (size_t index = 0, shown = 0; index < profile->resident.named->len && shown < NAMES_SHOWN;
       index++) {
    const struct memprof_named *named =
        &g_array_index(profile->resident.named, struct memprof_named, index);
    if (named->part == part)
      g_string_append_printf(
          text, "%s %s %s", shown++ ? "," : "",
          printable_interned(part == MEMPROF_IN_FILES ? base_name(named->name) : named->name),
          bytes_in_words(named->bytes).text);
  }
  if (text->len)
    ADD(lines, "%s:%s", label, text->str);
}

GPtrArray *describe_resident(const struct profile *profile) {
  GPtrArray *lines = g_ptr_array_new_with_free_func(g_free);
  const struct memprof_picture *rss_sample = profile_rss_sample(profile);
  if (!rss_sample)
    return lines;
  const char *about = profile->run.sample_interval ? "~" : "";
  g_autofree char *when =
      profile->run.process_count > 1
          ? g_strdup("summed over the processes")
          : g_strdup_printf("at its highest, at %s", time_in_words((double)rss_sample->time).text);
  ADD(lines, "%s%s %s, besides the profiler's %s",
      rss_sample->flags & MEMPROF_PICTURE_TOO_LOW ? "at least " : "",
      bytes_in_words(mp_rss_sample_total(rss_sample)).text, when,
      bytes_in_words(rss_sample->parts[MEMPROF_IN_PROFILER]).text);
  g_ptr_array_add(lines, describe_parts(rss_sample, about));
  if (briefly_resident(rss_sample) > mp_rss_sample_total(rss_sample))
    ADD(lines, "by the kernel's count it was briefly %s, in parts that are unknown",
        bytes_in_words(briefly_resident(rss_sample)).text);
  if (rss_sample->flags & MEMPROF_PICTURE_OUR_ALLOCATOR)
    ADD(lines, "the allocator is the linked runtime's, so its slack is not the program's");
  else if (rss_sample->flags & MEMPROF_PICTURE_NO_ROUNDING && rss_sample->live >= NOTABLE)
    ADD(lines, "the allocator's size classes are unknown, so rounding counts as its slack");
  else if (rss_sample->live >= NOTABLE)
    ADD(lines, "live blocks asked for %s%s, and rounding to size classes makes that %s%s", about,
        bytes_in_words(rss_sample->live).text, about,
        bytes_in_words(saturating_add(rss_sample->live, rss_sample->rounding)).text);
  describe_named(lines, profile, MEMPROF_IN_FILES, "largest files");
  describe_named(lines, profile, MEMPROF_IN_MAPPINGS, "named mappings");
  return lines;
}

void add_notes_on_resident(struct analysis *analysis) {
  const struct profile *profile = analysis->profile;
  const struct memprof_picture *rss_sample = profile_rss_sample(profile);
  if (analysis->options->audience == FOR_A_GATE && !analysis->options->judges_resident)
    return;
  if (!rss_sample) {
    if (profile->resident.is_recorded && !(profile->run.flags & MEMPROF_RUN_ATTACHED))
      ADD(analysis->notes, "The resident memory is unknown: %s.", why_no_rss_sample(profile));
    return;
  }
  const uint64_t total = mp_rss_sample_total(rss_sample),
                 other = rss_sample->parts[MEMPROF_IN_OTHER];
  if (rss_sample->flags & MEMPROF_PICTURE_TOO_LOW)
    ADD(analysis->notes, "The resident memory may have been higher than shown: a process ended "
                         "suddenly, gave memory back unseen, or could not be read in /proc.");
  if (profile->run.process_count > 1)
    ADD(analysis->notes,
        "Resident memory is the sum of each process's highest, so shared pages count once for each "
        "process. %s of it was shared; with each page divided among its sharers, the sum is %s.",
        bytes_in_words(rss_sample->shared).text, bytes_in_words(rss_sample->proportional).text);
  if (rss_sample->flags & MEMPROF_PICTURE_OUR_ALLOCATOR &&
      rss_sample->parts[MEMPROF_IN_ALLOCATOR] >= NOTABLE_SLACK)
    ADD(analysis->notes,
        "The linked runtime's allocator is ours, so its slack of %s is not the program's. For "
        "that, "
        "profile a plain build with `memprof run`.",
        bytes_in_words(rss_sample->parts[MEMPROF_IN_ALLOCATOR]).text);
  if (other >= NOTABLE && other > total / LEAST_SHARE_DIVISOR)
    ADD(analysis->notes,
        "%s is resident in memory that was mapped by no call that we see, as Go's runtime does.",
        bytes_in_words(other).text);
}

static uint64_t pinned_by(const struct analysis *analysis, const struct site *site) {
  uint64_t sum = 0;
  FOR_EACH_STACK_OF(stack, analysis, site) {
    sum = saturating_add(sum, MEASURE(analysis->profile, stack, resident.pinned));
  }
  return sum;
}

static int more_pinned_first(const void *left, const void *right, void *analysis) {
  const uint64_t first = pinned_by(analysis, *(const struct site *const *)left),
                 second = pinned_by(analysis, *(const struct site *const *)right);
  return (first < second) - (first > second);
}

GPtrArray *rank_pinning_sites(const struct analysis *analysis, size_t limit) {
  const uint64_t least = MAX(NOTABLE, analysis->totals.sum.resident.pinned / LEAST_SHARE_DIVISOR);
  GPtrArray *ranking = g_ptr_array_new();
  for (size_t number = 0; number < analysis->sites->len; number++)
    if (pinned_by(analysis, analysis_site(analysis, number)) >= least)
      g_ptr_array_add(ranking, (void *)analysis_site(analysis, number));
  g_ptr_array_sort_with_data(ranking, more_pinned_first, (void *)analysis);
  if (limit && ranking->len > limit)
    g_ptr_array_set_size(ranking, (int)limit);
  return ranking;
}

char *describe_pinning(const struct analysis *analysis, const struct site *site) {
  const struct memprof_resident_figures figures = site_totals(analysis, site).sum.resident;
  const bool is_at_highest = analysis->totals.sum.resident.pinned <=
                             analysis->profile->resident.highest.parts[MEMPROF_IN_ALLOCATOR];
  return g_strdup_printf(
      "Fragmentation: %s in %s pinned about %s of free memory, which the "
      "allocator could not give back.%s Keep them apart from short-lived blocks.",
      bytes_in_words(figures.pinning_bytes).text,
      count_of(figures.pinning_blocks, "live block").text, bytes_in_words(figures.pinned).text,
      is_at_highest ? "" : " That was not while the RSS was highest.");
}

static const struct {
  const char *module, *name, *setting;
} interpreters[] = {{"python*", "Python", "PYTHONMALLOC=malloc"},
                    {"libpython*", "Python", "PYTHONMALLOC=malloc"},
                    {"php*", "PHP", "USE_ZEND_ALLOC=0"},
                    {"libphp*", "PHP", "USE_ZEND_ALLOC=0"}};

// The index of the interpreter whose own code called for the stack's mappings, or -1.
static int interpreter_of(const struct analysis *analysis, uint32_t number) {
  const struct stack *stack = profile_stack(analysis->profile, number);
  const struct module *module =
      stack->depth && MEASURE(analysis->profile, number, resident.mapped)
          ? profile_frame(analysis->profile, *profile_frames_of(analysis->profile, stack))->module
          : NULL;
  for (int index = 0; module && module->path && index < (int)G_N_ELEMENTS(interpreters); index++)
    if (g_pattern_match_simple(interpreters[index].module, base_name(module->path)))
      return index;
  return -1;
}

char *examine_interpreter(const struct analysis *analysis, const struct site *site) {
  const int index = interpreter_of(analysis, heaviest_stack(analysis, site, METRIC_MAPPED));
  uint64_t bytes = 0;
  if (index < 0)
    return NULL;
  FOR_EACH_STACK(stack, analysis) {
    if (interpreter_of(analysis, stack) == index)
      bytes = saturating_add(bytes, stack_value(analysis, stack, METRIC_MAPPED));
  }
  if (bytes <
      MAX(NOTABLE, mp_rss_sample_total(&analysis->profile->resident.highest) / LEAST_SHARE_DIVISOR))
    return NULL;
  return g_strdup_printf(
      "%s keeps %s in pools of its own, whose blocks are not seen. Run it with %s "
      "to turn them off and see each block.",
      interpreters[index].name, bytes_in_words(bytes).text, interpreters[index].setting);
}
