#include "views/findings.h"

#include "views/metric_words.h"
#include "views/types.h"
#include "views/waste.h"

#define FINDING_NAME(constant, name) #name,
const char *const finding_names[] = {FINDINGS(FINDING_NAME)};

const char *const hint_names[MEMPROF_MAKER_COUNT] = {[MEMPROF_MAKER_UNKNOWN] = "none",
                                                     [MEMPROF_HINTED_COLD] = "cold",
                                                     [MEMPROF_HINTED_NOT_COLD] = "notcold",
                                                     [MEMPROF_HINTED_AMBIGUOUS] = "ambiguous",
                                                     [MEMPROF_HINTED_HOT] = "hot"};

static char *describe_hot_ranges(const struct finding *finding) {
  g_autoptr(GString) ranges = g_string_new(NULL);
  for (size_t index = 0; index < MIN(finding->range_count, HOT_RANGES_KEPT); index++)
    g_string_append_printf(ranges, "%s%lu-%lu", index ? ", " : "", finding->ranges[index].first,
                           finding->ranges[index].last);
  if (finding->range_count > HOT_RANGES_KEPT)
    g_string_append_printf(ranges, " and %zu more ranges", finding->range_count - HOT_RANGES_KEPT);
  return g_strdup_printf("Bytes %s of its %s blocks are hot: they get %.0f%% of the accesses.",
                         ranges->str, bytes_in_words(finding->largest_size).text,
                         finding->hot_percent);
}

static char *describe_near_miss(const struct finding *finding, struct cold_rule rule) {
  GString *text = g_string_new(NULL);
  g_string_printf(text, "%s would be cold, but", bytes_in_words(finding->bytes).text);
  if (finding->coldness.too_short)
    g_string_append_printf(text, " its lifetime of %s is under the threshold of %g s",
                           time_in_words(1000 * finding->lifetime).text, rule.lifetime);
  if (finding->coldness.too_busy)
    g_string_append_printf(text, "%s its access density of %.3g is not under the threshold of %g",
                           finding->coldness.too_short ? ", and" : "", finding->density,
                           rule.density);
  return g_string_free(g_string_append_c(text, '.'), FALSE);
}

char *describe_finding(const struct analysis *analysis, const struct finding *finding) {
  static const char *const obstacles[] = {
      [MADE_BY_MALLOC] = "from malloc. Only `new` takes a hint",
      [MADE_IN_LIBRARY] =
          "its `new` is inside a shared library, which is not rebuilt with the program",
      [NEEDS_CLONING] = "Its `new` serves other callers too: build with -flto=thin.",
      [NEW_WITHOUT_HINT] = ("If an exception from its `new` would run a destructor, it takes "
                            "-fnew-infallible; if that serves other callers too, -flto=thin."),
      [OTHER_HINT] = "The build's profile or thresholds differ."};
  const struct words bytes = bytes_in_words(finding->bytes),
                     blocks = count_of(finding->blocks, "block");
  if (is_waste(finding))
    return describe_waste(analysis, finding);
  switch (finding->kind) {
  case FINDING_INTERPRETER_POOLS:
    return g_strdup_printf("%s keeps %s in pools of its own, whose blocks are not seen. Run it "
                           "with %s to turn them off and see each block.",
                           finding->interpreter->name, bytes.text, finding->interpreter->setting);
  case FINDING_FRAGMENTATION:
    return g_strdup_printf(
        "Fragmentation: %s in %s pinned about %s of free memory, which the allocator did not "
        "give back by itself.%s Keep them apart from short-lived blocks%s.",
        bytes.text, count_of(finding->blocks, "live block").text,
        bytes_in_words(finding->pinned_bytes).text,
        finding->is_at_highest_rss ? "" : " That was not while the RSS was highest.",
        finding->has_trimmable_gaps ? ", or call malloc_trim(0) after freeing those" : "");
  case FINDING_REGROWN:
    return g_strdup_printf("Grown by repeated realloc: %s times, up to %s, carrying along %s. "
                           "Reserve the size once, or grow in larger steps.",
                           count_in_words(finding->blocks).text,
                           bytes_in_words(finding->largest_size).text, bytes.text);
  case FINDING_UNTOUCHED:
    return g_strdup_printf("%s %s and never touched, by instrumented code or through libc.",
                           bytes.text,
                           analysis->profile->has_extension ? "held at the peak" : "allocated");
  case FINDING_NEVER_READ:
    return g_strdup_printf("%s in %s written and never read, by instrumented code or through libc.",
                           bytes.text, blocks.text);
  case FINDING_BARELY_TOUCHED:
    return g_strdup_printf(
        "Only about %s of %s in %s is ever touched: %s of each %s, on average. Allocate less.",
        share_in_words(finding->touched_bytes, finding->bytes).text, bytes.text, blocks.text,
        bytes_in_words(finding->touched_bytes / finding->blocks).text,
        bytes_in_words(finding->bytes / finding->blocks).text);
  case FINDING_HINTED_COLD_BUT_HOT:
    return g_strdup_printf(
        "%s was hinted cold and was hot, with %s of all accesses. Build with a profile of a run "
        "like this one.",
        bytes.text,
        share_in_words(finding->accesses, analysis->totals.values[METRIC_ACCESSES]).text);
  case FINDING_COLD_WITHOUT_HINT:
    return g_strdup_printf("%s was cold and had no cold hint. %s", bytes.text,
                           obstacles[finding->obstacle]);
  case FINDING_CANNOT_BE_HINTED:
    return g_strdup_printf("%s is cold, but %s.", bytes.text, obstacles[finding->obstacle]);
  case FINDING_HOT_RANGES:
    return describe_hot_fields(analysis, finding) ?: describe_hot_ranges(finding);
  default:
    return describe_near_miss(finding, analysis->options->cold_rule);
  }
}

static struct words share_of_heap(const struct outlook *outlook, uint64_t bytes) {
  return words_of("%s (%s)", bytes_in_words(bytes).text, share_in_words(bytes, outlook->heap).text);
}

GPtrArray *describe_outlook(const struct analysis *analysis) {
  GPtrArray *lines = g_ptr_array_new_with_free_func(g_free);
  const struct profile *profile = analysis->profile;
  struct outlook now =
                     outlook_of(profile, analysis->stack_roles, NULL, analysis->options->cold_rule),
                 other;
  const bool has_better = propose_rule(profile, analysis->stack_roles, NULL, &now, &other);
  ADD_TEXT(lines, "Of %s %s, %s%s could move to pages of its own.", bytes_in_words(now.heap).text,
           profile->has_extension ? "held at the peak" : "allocated",
           at_most_movable(&now) ? "up to " : "", share_of_heap(&now, at_most_movable(&now)).text);
  if (at_most_movable(&now)) {
    ADD_TEXT(lines, "A `new` gets no hint where its exception would run a destructor, unless with "
                    "-fnew-infallible.");
    ADD_TEXT(lines, "One that ends a function gets none unless it was profiled with "
                    "-fno-optimize-sibling-calls.");
  }
  if (now.needs_cloning)
    ADD_TEXT(lines,
             "%s of that may need -flto=thin: its `new` serves callers that are not cold too.",
             bytes_in_words(now.needs_cloning).text);
  if (now.unknown)
    ADD_TEXT(lines, "For %s the profile does not tell `new` from malloc, which takes no hint.",
             bytes_in_words(now.unknown).text);
  if (now.from_malloc)
    ADD_TEXT(lines, "%s is cold but from malloc, which takes no hint.",
             share_of_heap(&now, now.from_malloc).text);
  if (now.from_library)
    ADD_TEXT(lines, "%s is cold but from `new` inside a shared library.",
             share_of_heap(&now, now.from_library).text);
  if (has_better)
    ADD_TEXT(
        lines,
        "For a run of this length, try --cold-lifetime %g --cold-density %g: then up to %s could "
        "move.",
        other.rule.lifetime, other.rule.density,
        share_of_heap(&other, at_most_movable(&other)).text);
  else if (!is_worth_hinting(&now))
    ADD_TEXT(
        lines,
        "There is nothing to gain: under 1 MiB or 5%% could move, also with --cold-lifetime %g "
        "--cold-density %g, which fit this run.",
        other.rule.lifetime, other.rule.density);
  return lines;
}
