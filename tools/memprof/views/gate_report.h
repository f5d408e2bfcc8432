// Prints the result of a gate, as text or in a format that a CI system shows.
// docs/reference/gate-reports.md describes each format.
//
// Invariant: a name from a profile stays text. It cannot add an element, a link or a command to the
//            report, whatever its bytes are.
#pragma once

#include "views/verdict.h"

struct gate_result {
  int status;          // The exit status of the gate alone.
  GArray *outcomes;    // Empty if the budgets could not be judged.
  GPtrArray *notes;    // Printable.
  const char *problem; // Why the status is 2, or NULL. Printable.
  // How the command of `memprof run` has failed, or NULL. Printable.
  const char *command_failure;
  bool allows_incomplete;
};

// FORMAT(name, the extension of its files). Each has a function print_gate_NAME().
#define GATE_FORMATS(FORMAT)                                                                       \
  FORMAT(text, "txt")                                                                              \
  FORMAT(json, "json") FORMAT(junit, "xml") FORMAT(markdown, "md") FORMAT(github, "txt")

#define DECLARE_GATE_FORMAT(name, extension)                                                       \
  void print_gate_##name(FILE *stream, const struct gate_result *result);
GATE_FORMATS(DECLARE_GATE_FORMAT)

// "ok", "ok?" or "OVER".
const char *verdict_word(enum verdict verdict);

// Whether the outcome keeps the gate from passing.
static inline bool fails_gate(const struct gate_result *result, const struct outcome *outcome) {
  return outcome->verdict == VERDICT_OVER ||
         (outcome->verdict == VERDICT_IN_DOUBT && (result->problem || !result->allows_incomplete));
}

// The culprit's amount, or with a baseline its growth.
struct words culprit_figure(const struct outcome *outcome, const struct culprit *culprit);

// The culprit's source file, or NULL. It is relative to $GITHUB_WORKSPACE or else to the working
// directory if it lies there, since CI systems link only such paths. Interned.
const char *culprit_file(const struct culprit *culprit);

// The outcome as the text format shows it, without colours. With `only`, the other culprits are
// left out. Free the result with g_free().
char *outcome_as_text(const struct outcome *outcome, const struct culprit *only);
