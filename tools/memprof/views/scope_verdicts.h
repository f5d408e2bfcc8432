// Judges each scope that a budget's pattern matches, such as each test of a suite.
//
// A budget that names one scope exactly is an exception to the patterns for the same metric.
// Against a baseline, scopes are matched by name, and one that the baseline lacks has no limit.
//
// Terms:     scope: a named part of a run, such as one test (<memprof/scope.h>).
#pragma once

#include "views/verdict.h"

// Adds an outcome for each scope of `budget`, which is one of `budgets`. The analyses are grouped
// by scope. Fails if no scope can be judged, since the budget would then pass untested.
bool judge_scopes(GArray *outcomes, const struct analysis *const analyses[SIDES],
                  const GArray *budgets, const struct budget *budget, bool allows_incomplete,
                  GError **error);
