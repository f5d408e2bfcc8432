// Parses the limits of `memprof check`, from its flags or from a file with lines of the form METRIC
// [in FUNCTION] <= LIMIT.
#pragma once

#include "analysis/metrics.h"

struct budget {
  enum metric metric;
  bool is_resident; // Limits the whole RSS. `metric` is then METRIC_MAPPED.
  char *function;   // NULL for the whole program.
  char *scope;      // If not NULL, a pattern: each scope that matches has the limit by itself.
  // BUDGET_ADDED and BUDGET_PERCENT are growth over a baseline.
  enum { BUDGET_ABSOLUTE, BUDGET_ADDED, BUDGET_PERCENT } kind;
  uint64_t amount;
  double percent;
};

// The pattern of a budget with "type:PATTERN" or "type PATTERN" in place of a function, or NULL.
const char *budget_type(const struct budget *budget);

// The name of the figure that the budget limits.
static inline const char *budget_figure_name(const struct budget *budget) {
  return budget->is_resident ? "resident" : metrics[budget->metric].name;
}

enum { BUDGET_COUNT_LIMIT = 1000 };

GArray *budgets_new(void);

// `name` is a metric's or "resident", and `text` is [FUNCTION=]LIMIT.
bool budgets_add_flag(GArray *budgets, const char *name, const char *text, GError **error);

// Adds one budget for each line. An error names the line.
bool budgets_add_text(GArray *budgets, const char *text, size_t size, GError **error);
bool budgets_add_file(GArray *budgets, const char *path, GError **error);

// The highest value that passes, given the baseline's value.
uint64_t budget_limit(const struct budget *budget, uint64_t baseline);
