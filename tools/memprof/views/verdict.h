// Judges a profile against the budgets of a gate. The result is a list of outcomes, which
// views/gate_report.h prints in each format.
//
// Terms:     site: the line of the user's code that allocates (analysis/analysis.h).
//            scope: a named part of a run, such as one test (<memprof/scope.h>).
// Ownership: an outcome points into its budget and its analyses, which must outlive it.
#pragma once

#include "analysis/compare/budget_scope.h"
#include "analysis/compare/pairing.h"
#include "views/terminal.h"

// From the best to the worst. VERDICT_IN_DOUBT means that the figure is within the budget, but the
// profile may be missing part of it.
enum verdict { VERDICT_WITHIN, VERDICT_IN_DOUBT, VERDICT_OVER };

// A site that is responsible for an exceeded budget.
struct culprit {
  const struct analysis *analysis;
  uint32_t stack;         // The site's stack that has most, or that grew most.
  uint64_t values[SIDES]; // BEFORE is 0 for an absolute limit.
  const char *scope;      // The scope in which that stack allocated, or NULL. Printable.
};

enum { CULPRIT_LIMIT = 5 }; // Enough to act on, and few enough to read in a log.

// One budget's verdict on the whole profile, or on one scope.
struct outcome {
  const struct budget *budget;
  const char *scope; // Printable. NULL for the whole profile.
  enum verdict verdict;
  struct bounds total, limit, baseline;
  const char *doubt; // Why the verdict is VERDICT_IN_DOUBT, or else NULL.
  char *title;       // What is limited: "peak in parse".
  char *summary;     // The figures: "2.00 MiB, limit 1.00 MiB, over by 1.00 MiB".
  char *remark;      // A further sentence, or NULL.
  // Of the scopes that are not over a budget, one with each verdict stands for the others, which
  // only the formats for programs list.
  bool is_folded;
  size_t culprit_count;
  struct culprit culprits[CULPRIT_LIMIT];
};

// An empty array of outcome.
GArray *outcomes_new(void);

// Adds the budget's outcome. The analysis BEFORE is NULL without a baseline. With
// `allows_incomplete`, a baseline that is known only within bounds counts as its lower bound.
void judge_budget(GArray *outcomes, const struct analysis *const analyses[SIDES],
                  const struct budget *budget, bool allows_incomplete);

// Returns the verdict on figures that are already measured, without culprits or a remark. For an
// absolute limit, the figures BEFORE are zeros. `scope` is the printable name of a scope or NULL,
// and `doubt` a reason to doubt a pass that only the caller knows, or NULL.
struct outcome judge_figures(const struct scoped figures[SIDES], const struct budget *budget,
                             const char *scope, const char *doubt, bool allows_incomplete);

// The call that names the culprit's site.
static inline const struct call *culprit_call(const struct culprit *culprit) {
  return analysis_call(culprit->analysis, culprit->analysis->stack_roles[culprit->stack].call);
}
