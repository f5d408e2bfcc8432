// The parts of the HTML report that its script cannot add up: the verdict, the summary, findings,
// growth and notes. They are written for the whole heap, and for each selection of a process, a
// thread name, a scope or a type, each from an analysis like that of `memprof report`.
//
// Invariant: time and size are bounded. Selections are analysed, the simplest first, until a limit
//            is reached. For the others the report names the command that gives the answer.

#include "analysis/parts.h"
#include "export/html_builder.h"
#include "views/findings.h"
#include "views/growth.h"
#include "views/notes.h"
#include "views/report_verdict.h"
#include "views/summary.h"

enum { FINDINGS_OF_A_KIND = 5, GROWING_SITES = 10, SELECTED_TYPES = 8 };
// The most selections, and the most stacks that they read together: about a second's work.
enum { SELECTION_LIMIT = 128, WORK_LIMIT = 1000 * 1000 };

enum { OF_PROCESS, OF_THREAD, OF_SCOPE, OF_TYPE, DIMENSIONS };

// The number of each choice, or -1 for all.
struct selection {
  int32_t chosen[DIMENSIONS];
};

uint32_t stack_in_whole(const struct part *part, uint32_t stack) {
  return part->whole_stacks ? part->whole_stacks[stack] : stack;
}

json_t *json_site_number(const struct part *part, const struct site *site) {
  const uint32_t stack = stack_in_whole(part, site->first_stack);
  const struct builder *builder = part->builder;
  return stack == NONE
             ? json_null()
             : json_integer(
                   builder->site_numbers[AFTER][builder->analyses[AFTER]->stack_roles[stack].site]);
}

static json_t *json_findings(const struct part *part) {
  g_autoptr(GArray) findings = find_findings(part->analysis, USUAL_FINDINGS, FINDINGS_OF_A_KIND);
  json_t *array = json_array();
  FOR_EACH_IN(findings, finding, finding) {
    g_autofree char *text = describe_finding(part->analysis, finding);
    json_array_append_new(
        array, json_pack("{so ss}", "site", json_site_number(part, finding->site), "text", text));
  }
  return array;
}

GArray *fastest_growing(const struct growth *found) {
  GArray *fastest = g_array_new(FALSE, FALSE, sizeof(struct weighted));
  for (uint32_t number = 0; found && number < found->sites->len; number++) {
    const double rate = g_array_index(found->sites, struct growing_site, number).trend.rate;
    g_array_append_vals(fastest, (&(struct weighted){rate, number, AFTER}), 1);
  }
  g_array_sort(fastest, heavier_first);
  return fastest;
}

static json_t *json_growing(const struct part *part) {
  const struct growth *found = part->analysis->growth;
  g_autoptr(GArray) order = fastest_growing(found);
  json_t *array = json_array();
  for (size_t rank = 0; rank < MIN(order->len, GROWING_SITES); rank++) {
    const struct growing_site *growing = &g_array_index(
        found->sites, struct growing_site, g_array_index(order, struct weighted, rank).number);
    json_array_append_new(
        array, json_pack("{so so ss sb so}", "site", json_site_number(part, growing->site), "rate",
                         json_amount((uint64_t)CLAMP(growing->trend.rate, 0, 1e18)), "trend",
                         trend_names[growing->trend.kind], "isMapped", growing->is_mapped, "series",
                         json_series_key(growing->series)));
  }
  return array;
}

// The names of the metrics that the part lacks.
static json_t *json_absent(const struct profile *profile) {
  json_t *array = json_array();
  for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
    if (!metric_is_in(profile, metric))
      json_array_append_new(array, json_string(metrics[metric].name));
  return array;
}

// `has_charts` is for whole processes: timelines and RSS samples cannot be filtered.
static json_t *json_part(const struct part *part, bool has_charts) {
  const struct analysis *analysis = part->analysis;
  const bool is_comparison = part->builder->first_side == BEFORE;
  g_autoptr(GPtrArray)
      verdict = is_comparison ? g_ptr_array_new() : report_verdict(analysis),
      summary = summarize(analysis),
      notes = is_comparison ? notes_of_both(part->builder->analyses) : notes_of(analysis),
      important = is_comparison ? g_ptr_array_ref(notes) : important_notes_of(analysis);
  return json_pack("{so so so so so so so so so? so?}", "verdict", json_texts(verdict), "summary",
                   json_texts(summary), "notes", json_texts(notes), "importantNotes",
                   json_texts(important), "findings", json_findings(part), "growing",
                   json_growing(part), "absent", json_absent(analysis->profile), "rssGrowth",
                   analysis->growth ? json_rss_growth(analysis->growth) : json_array(), "timeline",
                   has_charts ? json_timeline(part) : NULL, "resident",
                   has_charts ? json_rss_samples(analysis->profile) : NULL);
}

static int choice_count(const struct selection *selection) {
  int count = 0;
  for (size_t dimension = 0; dimension < DIMENSIONS; dimension++)
    count += selection->chosen[dimension] >= 0;
  return count;
}

static int simpler_first(const void *left, const void *right) {
  return choice_count(left) - choice_count(right);
}

// Adds each selection that leaves out some of the choices of `full`, or none of them.
static void add_selections(GArray *list, struct index *index, struct selection full) {
  for (unsigned kept = 1; kept < 1 << DIMENSIONS; kept++) {
    struct selection selection = full;
    for (size_t dimension = 0; dimension < DIMENSIONS; dimension++)
      if (!(kept >> dimension & 1))
        selection.chosen[dimension] = -1;
    if (choice_count(&selection))
      index_intern(index, list, &selection, sizeof selection);
  }
}

// The selections that have a stack, those with the fewest choices first.
static GArray *list_selections(struct builder *builder, const json_t *heap) {
  const struct analysis *analysis = builder->analyses[AFTER];
  GArray *list = g_array_new(FALSE, FALSE, sizeof(struct selection));
  struct index index = {0};
  for (size_t process = 0;
       analysis->profile->options.processes && process < json_array_size(builder->processes.array);
       process++)
    add_selections(list, &index, (struct selection){{(int32_t)process, -1, -1, -1}});
  const bool has_threads = json_array_size(builder->threads.array) > 1;
  g_autoptr(GHashTable) seen =
      g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, NULL);
  FOR_EACH_STACK(stack, analysis) {
    const struct choices own = choices_of(builder, AFTER, stack);
    if (!g_hash_table_add(seen, g_bytes_new(&own, offsetof(struct choices, type))))
      continue;
    const json_t *scopes = json_array_get(builder->scope_paths, own.scope_path);
    for (size_t step = 0; step <= json_array_size(scopes); step++) {
      const json_t *scope = json_array_get(scopes, step);
      add_selections(
          list, &index,
          (struct selection){{(int32_t)own.process - 1, has_threads ? (int32_t)own.thread : -1,
                              scope ? (int32_t)json_integer_value(scope) : -1, -1}});
    }
  }
  const size_t types =
      analysis->options->types ? 0 : json_array_size(json_object_get(heap, "types"));
  for (size_t type = 0; type < MIN(types, SELECTED_TYPES); type++)
    add_selections(list, &index, (struct selection){{-1, -1, -1, (int32_t)type}});
  index_clear(&index);
  g_array_sort(list, simpler_first);
  return list;
}

// What the command line takes for one choice, or NULL.
static const char *pattern_of(const json_t *heap, size_t dimension, int32_t number) {
  static const char *const lists[] = {"processes", "threads", "scopes", "types"};
  const json_t *list = json_object_get(heap, lists[dimension]);
  for (size_t index = 0; dimension == OF_PROCESS && index < json_array_size(list); index++)
    if (json_integer_value(json_object_get(json_array_get(list, index), "number")) == number)
      return json_string_value(json_object_get(json_array_get(list, index), "pattern"));
  const json_t *entry = json_array_get(list, (size_t)number);
  return json_string_value(dimension == OF_TYPE ? json_object_get(entry, "name") : entry);
}

// By stack of the part: the same stack of the whole, or NONE.
static uint32_t *match_stacks(const struct profile *profile, GHashTable *whole_numbers) {
  g_autofree uint64_t *keys = profile_stack_keys(profile);
  uint32_t *numbers = g_new(uint32_t, profile->stacks->len + 1);
  for (size_t stack = 0; stack < profile->stacks->len; stack++)
    numbers[stack] = GPOINTER_TO_UINT(g_hash_table_lookup(whole_numbers, &keys[stack])) - 1;
  return numbers;
}

// About how many stacks were read for the analysis.
static size_t work_of(const struct analysis *analysis) {
  return (size_t)analysis->profile->stacks->len *
         (1 + (analysis->growth ? analysis->growth->snapshots->len : 0));
}

// Analyses one selection. Returns NULL if the command line cannot make it.
static json_t *json_selection(struct builder *builder, const json_t *heap,
                              const struct selection *selection, GHashTable *whole_numbers) {
  const struct analysis *whole = builder->analyses[AFTER];
  struct view_options options = *whole->options;
  char ***filters[] = {&options.processes, &options.threads, &options.scopes, &options.types};
  char *patterns[DIMENSIONS][2] = {{NULL}};
  for (size_t dimension = 0; dimension < DIMENSIONS; dimension++) {
    if (selection->chosen[dimension] < 0)
      continue;
    *patterns[dimension] = (char *)pattern_of(heap, dimension, selection->chosen[dimension]);
    if (!*patterns[dimension])
      return NULL;
    *filters[dimension] = patterns[dimension];
  }
  options.pool = whole->profile->pool_name;
  options.pool_limit = 0;
  options.places.trusts_carried_names = options.places.is_hurried = true;
  g_autoptr(owned_analysis) analysis = analysis_of_part(builder->budget->inputs, whole, &options);
  builder->budget->selections++;
  builder->budget->work += work_of(analysis ?: whole);
  if (!analysis)
    return NULL;
  g_autofree uint32_t *whole_stacks = match_stacks(analysis->profile, whole_numbers);
  return json_part(&(struct part){builder, analysis, whole_stacks},
                   selection->chosen[OF_PROCESS] >= 0 && choice_count(selection) == 1);
}

json_t *json_parts(struct builder *builder, const json_t *heap) {
  const struct analysis *whole = builder->analyses[AFTER];
  json_t *parts =
      json_pack("{so}", "-1,-1,-1,-1", json_part(&(struct part){builder, whole, NULL}, true));
  if (builder->first_side == BEFORE || !builder->budget->inputs)
    return parts;
  g_autoptr(GArray) selections = list_selections(builder, heap);
  if (!selections->len)
    return parts;
  g_autofree uint64_t *keys = profile_stack_keys(whole->profile);
  g_autoptr(GHashTable) numbers = g_hash_table_new(g_int64_hash, g_int64_equal);
  FOR_EACH_STACK(stack, whole) {
    g_hash_table_insert(numbers, &keys[stack], GUINT_TO_POINTER(stack + 1));
  }
  FOR_EACH_IN(selections, selection, selection) {
    if (builder->budget->selections >= SELECTION_LIMIT || builder->budget->work >= WORK_LIMIT)
      break;
    const int32_t *chosen = selection->chosen;
    g_autofree char *key =
        g_strdup_printf("%d,%d,%d,%d", chosen[0], chosen[1], chosen[2], chosen[3]);
    json_t *part = json_selection(builder, heap, selection, numbers);
    if (part)
      json_object_set_new(parts, key, part);
  }
  return parts;
}
