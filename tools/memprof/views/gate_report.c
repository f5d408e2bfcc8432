// The text format of a gate's result, and the pieces that the other formats share with it.

#include "views/gate_report.h"

#include "support/text.h"

const char *verdict_word(enum verdict verdict) {
  static const char *const words[] = {
      [VERDICT_WITHIN] = "ok", [VERDICT_IN_DOUBT] = "ok?", [VERDICT_OVER] = "OVER"};
  return words[verdict];
}

struct words culprit_figure(const struct outcome *outcome, const struct culprit *culprit) {
  const enum metric metric = outcome->budget->metric;
  return outcome->budget->kind == BUDGET_ABSOLUTE
             ? amount_in_words(metric, culprit->values[AFTER])
             : change_in_words(metric, culprit->values[BEFORE], culprit->values[AFTER]);
}

const char *culprit_file(const struct culprit *culprit) {
  const char *file = culprit_call(culprit)->file;
  if (!file || !g_path_is_absolute(file))
    return file;
  g_autofree char *folder = g_canonicalize_filename(g_getenv("GITHUB_WORKSPACE") ?: ".", NULL),
                  *root = printable(folder), *path = g_canonicalize_filename(file, NULL);
  const size_t length = strlen(root);
  return g_intern_string(g_str_has_prefix(path, root) && path[length] == '/' ? path + length + 1
                                                                             : path);
}

// Prints the culprit's site and its callers. Its scope is named unless the outcome's title has it.
static void print_culprit(const struct terminal *terminal, const struct outcome *outcome,
                          const struct culprit *culprit) {
  g_autofree char *remark = culprit->scope && g_strcmp0(culprit->scope, outcome->scope)
                                ? g_strdup_printf("(in scope %s)", culprit->scope)
                                : g_strdup("");
  print_stack_of_site(terminal, culprit_figure(outcome, culprit).text, culprit->analysis,
                      culprit->stack, remark);
}

// Prints the verdict's line, and under it the remark and the culprits.
static void print_outcome(const struct terminal *terminal, const struct outcome *outcome,
                          const struct culprit *only) {
  fprintf(terminal->stream, "%s%-4s%s  %s: %s\n",
          outcome->verdict == VERDICT_OVER ? terminal->alarm : terminal->bold,
          verdict_word(outcome->verdict), terminal->plain, outcome->title, outcome->summary);
  if (outcome->remark)
    fprintf(terminal->stream, "      %s\n", outcome->remark);
  for (size_t index = 0; index < outcome->culprit_count; index++)
    if (!only || only == &outcome->culprits[index])
      print_culprit(terminal, outcome, &outcome->culprits[index]);
}

char *outcome_as_text(const struct outcome *outcome, const struct culprit *only) {
  char *text;
  size_t size;
  const struct terminal terminal = terminal_on(open_memstream(&text, &size));
  print_outcome(&terminal, outcome, only);
  fclose(terminal.stream);
  return g_strchomp(text);
}

// The command prints `problem` and `command_failure` as its own messages.
void print_gate_text(FILE *stream, const struct gate_result *result) {
  const struct terminal terminal = terminal_on(stream);
  FOR_EACH_IN(result->outcomes, outcome, outcome) {
    if (!outcome->is_folded)
      print_outcome(&terminal, outcome, NULL);
  }
  print_notes(&terminal, result->notes);
}
