// The result of a gate as Markdown, for a job's summary or a comment on a pull request.
//
// Every text that may contain a name is a code span. Backslashes would not do, since GitHub finds
// links, @mentions and issue numbers after it has removed them. There is no table, because
// renderers disagree on a | inside a code span.

#include "views/gate_report.h"

// Prints a code span. Its fence is longer than any run of backticks in the text, and the renderer
// removes the one space inside each fence.
static void print_code(FILE *stream, const char *text) {
  size_t longest = 0;
  for (const char *at = text; (at = strchr(at, '`')); at += strspn(at, "`"))
    longest = MAX(longest, strspn(at, "`"));
  g_autofree char *fence = g_strnfill(longest + 1, '`');
  const char *space = longest || *text == ' ' || !*text ? " " : "";
  fprintf(stream, "%s%s%s%s%s", fence, space, text, space, fence);
}

// Prints a list item of `lead` and a code span, unless `text` is NULL.
static void print_item(FILE *stream, const char *lead, const char *text) {
  if (!text)
    return;
  fputs(lead, stream);
  print_code(stream, text);
  fputc('\n', stream);
}

// Prints a nested list item.
static void print_culprit(FILE *stream, const struct outcome *outcome,
                          const struct culprit *culprit) {
  fprintf(stream, "  - %s from ", culprit_figure(outcome, culprit).text);
  print_code(stream, culprit_call(culprit)->name);
  if (culprit_file(culprit)) {
    g_autofree char *place =
        g_strdup_printf("%s:%d", culprit_file(culprit), culprit_call(culprit)->line);
    fputs(" at ", stream);
    print_code(stream, place);
  }
  if (culprit->scope && g_strcmp0(culprit->scope, outcome->scope))
    print_item(stream, " in scope ", culprit->scope);
  else
    fputc('\n', stream);
}

// Prints a list item. The summary has no names, but two of its ~ could strike out the text between.
static void print_outcome(FILE *stream, const struct outcome *outcome) {
  g_autoptr(GString) summary = g_string_new(outcome->summary);
  g_string_replace(summary, "~", "\\~", 0);
  fprintf(stream, "- **%s** ", verdict_word(outcome->verdict));
  print_code(stream, outcome->title);
  fprintf(stream, ": %s\n", summary->str);
  print_item(stream, "  - ", outcome->remark);
  for (size_t index = 0; index < outcome->culprit_count; index++)
    print_culprit(stream, outcome, &outcome->culprits[index]);
}

void print_gate_markdown(FILE *stream, const struct gate_result *result) {
  fprintf(stream, "### Memory budgets: %s\n\n",
          result->command_failure ? "the command failed"
          : result->problem       ? "cannot be judged"
          : result->status        ? "exceeded"
                                  : "passed");
  print_item(stream, "- **Error** ", result->command_failure);
  print_item(stream, "- **Error** ", result->problem);
  for (int verdict = VERDICT_OVER; verdict >= VERDICT_WITHIN; verdict--)
    FOR_EACH_IN(result->outcomes, outcome, outcome) {
      if ((int)outcome->verdict == verdict && !outcome->is_folded)
        print_outcome(stream, outcome);
    }
  for (size_t index = 0; index < result->notes->len; index++)
    print_item(stream, "- Note: ", result->notes->pdata[index]);
}
