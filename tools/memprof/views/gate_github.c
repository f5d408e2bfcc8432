// The result of a gate as workflow commands of GitHub Actions, which become annotations on the
// lines of a pull request. A command is one line: ::LEVEL NAME=VALUE,NAME=VALUE::MESSAGE

#include "views/gate_report.h"

// The characters that the runner expects to be percent-encoded.
#define IN_MESSAGE "%\r\n"
#define IN_PROPERTY IN_MESSAGE ":,"

// Prints the text, with the characters in `special` percent-encoded.
static void print_encoded(FILE *stream, const char *text, const char *special) {
  for (; *text; text++)
    fprintf(stream, strchr(special, *text) ? "%%%02X" : "%c", *text);
}

// Prints one command, unless `message` is NULL. `culprit` gives the file and line, and may be NULL.
static void annotate(FILE *stream, const char *level, const char *title,
                     const struct culprit *culprit, const char *message) {
  if (!message)
    return;
  fprintf(stream, "::%s ", level);
  if (culprit && culprit_file(culprit)) {
    fputs("file=", stream);
    print_encoded(stream, culprit_file(culprit), IN_PROPERTY);
    fprintf(stream, culprit_call(culprit)->line ? ",line=%d," : ",", culprit_call(culprit)->line);
  }
  fputs("title=", stream);
  print_encoded(stream, title, IN_PROPERTY);
  fputs("::", stream);
  print_encoded(stream, message, IN_MESSAGE);
  fputc('\n', stream);
}

// Annotates the line of each culprit, or else the run as a whole.
static void annotate_outcome(FILE *stream, const struct gate_result *result,
                             const struct outcome *outcome) {
  g_autofree char *title = g_strconcat("Memory budget for ", outcome->title, NULL);
  for (size_t index = 0; index < MAX(outcome->culprit_count, 1); index++) {
    const struct culprit *culprit = outcome->culprit_count ? &outcome->culprits[index] : NULL;
    g_autofree char *text = outcome_as_text(outcome, culprit);
    annotate(stream, fails_gate(result, outcome) ? "error" : "warning", title, culprit, text);
  }
}

// GitHub shows only the first few annotations of a step, so a budget that is met gets none.
void print_gate_github(FILE *stream, const struct gate_result *result) {
  annotate(stream, "error", "memprof", NULL, result->command_failure);
  annotate(stream, "error", "memprof", NULL, result->problem);
  FOR_EACH_IN(result->outcomes, outcome, outcome) {
    if (outcome->verdict != VERDICT_WITHIN && !outcome->is_folded)
      annotate_outcome(stream, result, outcome);
  }
  for (size_t index = 0; result->status && index < result->notes->len; index++)
    annotate(stream, "notice", "memprof", NULL, result->notes->pdata[index]);
}
