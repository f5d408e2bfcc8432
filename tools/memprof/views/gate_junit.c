// The result of a gate as JUnit XML: a test case for each outcome. An exceeded budget is a failure,
// and whatever else keeps the gate from passing is an error.

#include "views/gate_report.h"

// Prints UTF-8 as XML text or as an attribute's value. XML 1.0 cannot represent U+FFFE and U+FFFF,
// even by a reference, so they become U+FFFD. Printable text has no other such character.
static void print_xml(FILE *stream, const char *text) {
  g_autofree char *escaped = g_markup_escape_text(text, -1);
  g_autoptr(GString) result = g_string_new(escaped);
  g_string_replace(result, "\xef\xbf\xbe", "\xef\xbf\xbd", 0);
  g_string_replace(result, "\xef\xbf\xbf", "\xef\xbf\xbd", 0);
  fputs(result->str, stream);
}

// Prints an attribute, with a space before it.
static void print_attribute(FILE *stream, const char *name, const char *value) {
  fprintf(stream, " %s=\"", name);
  print_xml(stream, value);
  fputc('"', stream);
}

// Finishes the open tag of a test case, and gives the case a <failure> or an <error>.
static void end_case_with(FILE *stream, const char *element, const char *message,
                          const char *text) {
  fprintf(stream, ">\n      <%s", element);
  print_attribute(stream, "message", message);
  fputc('>', stream);
  print_xml(stream, text);
  fprintf(stream, "</%s>\n    </testcase>\n", element);
}

// Prints the outcome's test case. Its file and line are those of the first culprit.
static void print_case(FILE *stream, const struct gate_result *result,
                       const struct outcome *outcome) {
  fprintf(stream, "    <testcase classname=\"memprof.%s\"", budget_figure_name(outcome->budget));
  print_attribute(stream, "name", outcome->title);
  if (outcome->culprit_count && culprit_file(outcome->culprits)) {
    print_attribute(stream, "file", culprit_file(outcome->culprits));
    fprintf(stream, " line=\"%d\"", culprit_call(outcome->culprits)->line);
  }
  if (!fails_gate(result, outcome)) {
    fputs("/>\n", stream);
    return;
  }
  g_autofree char *text = outcome_as_text(outcome, NULL);
  end_case_with(stream, outcome->verdict == VERDICT_OVER ? "failure" : "error", outcome->summary,
                text);
}

// Prints a test case for an error that belongs to no budget, unless `message` is NULL.
static void print_error_case(FILE *stream, const char *name, const char *message) {
  if (!message)
    return;
  fprintf(stream, "    <testcase classname=\"memprof\" name=\"%s\"", name);
  end_case_with(stream, "error", message, message);
}

void print_gate_junit(FILE *stream, const struct gate_result *result) {
  const size_t others = !!result->problem + !!result->command_failure;
  size_t failures = 0, errors = others;
  FOR_EACH_IN(result->outcomes, outcome, outcome) {
    *(outcome->verdict == VERDICT_OVER ? &failures : &errors) += fails_gate(result, outcome);
  }
  g_autofree char *counts =
      g_strdup_printf("name=\"memprof\" tests=\"%zu\" failures=\"%zu\" errors=\"%zu\"",
                      result->outcomes->len + others, failures, errors);
  fprintf(stream, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites %s>\n  <testsuite %s>\n",
          counts, counts);
  print_error_case(stream, "command", result->command_failure);
  FOR_EACH_IN(result->outcomes, outcome, outcome) { print_case(stream, result, outcome); }
  print_error_case(stream, "gate", result->problem);
  fputs("    <system-out>", stream);
  for (size_t index = 0; index < result->notes->len; index++) {
    print_xml(stream, result->notes->pdata[index]);
    fputc('\n', stream);
  }
  fputs("</system-out>\n  </testsuite>\n</testsuites>\n", stream);
}
