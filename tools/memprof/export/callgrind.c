// Callgrind's format: each function's own cost by line, and the cost of each call that it makes.
//
// A viewer adds up the calls into a function, which would count a recursion many times. So, as in
// callgrind itself, the second level of f on a stack is a function of its own, f'2, and so on.

#include "export/formats.h"
#include "support/text.h"
#include "views/metric_words.h"

// The fields before `first_line` identify it.
struct function {
  const char *name, *file;
  uint32_t level;
  int first_line;
  const char *module;
  uint32_t depth_on_stack; // While a stack is added; kept in the function's level 1.
  bool is_named;           // Its name has been printed.
};

// A line of a function: its own cost if `callee` is NONE, and otherwise a call.
struct line {
  uint32_t function, callee;
  int number;
  uint64_t costs[METRIC_COUNT];
};

struct graph {
  GArray *functions, *lines;
  struct index function_index, line_index;
};

static uint32_t function_of(struct graph *graph, const struct call *call, uint32_t level) {
  const struct function function = {
      call->name, call->file ?: call->module, level, call->function_line, call->module, 0, false};
  return index_intern(&graph->function_index, graph->functions, &function,
                      offsetof(struct function, first_line));
}

static void add_cost(struct graph *graph, struct line line, const uint64_t *costs) {
  const size_t key_size = offsetof(struct line, number) + sizeof line.number;
  const uint32_t number = index_intern(&graph->line_index, graph->lines, &line, key_size);
  uint64_t *sums = g_array_index(graph->lines, struct line, number).costs;
  for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
    add_to(&sums[metric], costs[metric]);
}

static uint32_t *depth_on_stack(struct graph *graph, const struct call *call) {
  uint32_t number = function_of(graph, call, 1);
  return &g_array_index(graph->functions, struct function, number).depth_on_stack;
}

static void add_stack(struct graph *graph, const struct analysis *analysis, uint32_t stack) {
  g_autoptr(GArray) calls = stack_calls(analysis, stack);
  uint64_t costs[METRIC_COUNT];
  for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
    costs[metric] = stack_value(analysis, stack, metric);
  struct line line = {.function = NONE};
  for (size_t index = calls->len; index--;) {
    const struct call *call = analysis_call(analysis, g_array_index(calls, uint32_t, index));
    line.callee = function_of(graph, call, ++*depth_on_stack(graph, call));
    if (line.function != NONE)
      add_cost(graph, line, costs);
    line = (struct line){.function = line.callee, .callee = NONE, .number = call->line};
  }
  add_cost(graph, line, costs);
  for (size_t index = 0; index < calls->len; index++)
    *depth_on_stack(graph, analysis_call(analysis, g_array_index(calls, uint32_t, index))) = 0;
}

// Uses the format's name compression: "(number) name" the first time, and "(number)" afterwards. A
// name that begins with a parenthesis then cannot be misread.
static void print_function(FILE *stream, struct graph *graph, uint32_t number, const char *prefix) {
  struct function *function = &g_array_index(graph->functions, struct function, number);
  bool is_new = !function->is_named;
  function->is_named = true;
  const char *const keys[] = {"ob", *prefix ? "fi" : "fl", "fn"};
  const char *const names[] = {function->module,
                               function->file == function->module ? "???" : function->file,
                               function->name};
  for (size_t index = 0; index < G_N_ELEMENTS(keys); index++)
    fprintf(stream, "%s%s%s=(%u)%s%s", index ? "\n" : "", prefix, keys[index], number + 1,
            is_new ? " " : "", is_new ? names[index] : "");
  fprintf(stream, is_new && function->level > 1 ? "'%u\n" : "\n", function->level);
}

static int by_function(const void *left, const void *right) {
  const struct line *first = left, *second = right;
  return (first->function > second->function) - (first->function < second->function);
}

static void print_costs(FILE *stream, const GArray *events, const uint64_t *costs) {
  for (size_t index = 0; index < events->len; index++)
    fprintf(stream, " %lu", costs[g_array_index(events, enum metric, index)]);
  fputc('\n', stream);
}

static GArray *print_header(FILE *stream, const struct analysis *analysis, enum metric first) {
  GArray *events = g_array_new(FALSE, FALSE, sizeof(enum metric));
  g_array_append_val(events, first);
  for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
    if (metric != first && metric_adds_up(metric) && metric_is_in(analysis->profile, metric))
      g_array_append_val(events, metric);
  fprintf(stream, "# callgrind format\nversion: 1\ncreator: memprof-rt\ncmd: %s\npositions: line\n",
          printable_interned(profile_process(analysis->profile, 0)->command ?: "?"));
  g_autoptr(GString) names = g_string_new("events:");
  for (size_t index = 0; index < events->len; index++) {
    const enum metric metric = g_array_index(events, enum metric, index);
    fprintf(stream, "event: %s : %s\n", metrics[metric].name,
            metric_title(analysis->profile, metric));
    g_string_append_printf(names, " %s", metrics[metric].name);
  }
  fprintf(stream, "%s\nsummary:", names->str);
  print_costs(stream, events, analysis->totals.values);
  return events;
}

bool write_callgrind(FILE *stream, const void *context, GError **error) {
  (void)error;
  const struct analysis *analysis = ((const struct export_job *)context)->analyses[AFTER];
  g_autoptr(GArray) functions = g_array_new(FALSE, FALSE, sizeof(struct function));
  g_autoptr(GArray) lines = g_array_new(FALSE, FALSE, sizeof(struct line));
  struct graph graph = {.functions = functions, .lines = lines};
  FOR_EACH_STACK(stack, analysis) { add_stack(&graph, analysis, stack); }
  index_clear(&graph.function_index);
  index_clear(&graph.line_index);
  g_array_sort(lines, by_function);

  const enum metric usual = is_inspected(analysis->profile) ? METRIC_LEAKED : METRIC_BYTES;
  g_autoptr(GArray) events = print_header(stream, analysis, job_metric(context, usual));
  FOR_EACH_IN(lines, line, line) {
    if (line == (const struct line *)lines->data || line->function != line[-1].function) {
      fputc('\n', stream);
      print_function(stream, &graph, line->function, "");
    }
    if (line->callee != NONE) {
      fprintf(stream, "%d 0\n", line->number); // callgrind_annotate needs own costs in each file.
      print_function(stream, &graph, line->callee, "c");
      fprintf(stream, "calls=%lu %d\n", MAX(line->costs[METRIC_ALLOCATIONS], 1),
              g_array_index(functions, struct function, line->callee).first_line);
    }
    fprintf(stream, "%d", line->number);
    print_costs(stream, events, line->costs);
  }
  return true;
}
