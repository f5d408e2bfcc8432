// Budgets, as written in flags and files:  METRIC [in FUNCTION] <= LIMIT
#pragma once

#include "analysis/metrics.h"

struct budget {
  enum metric metric;
  bool is_resident; // Of the total resident memory. The metric is then `mapped`, a part of it.
  char *function;   // NULL for the whole program.
  enum { BUDGET_ABSOLUTE, BUDGET_ADDED, BUDGET_PERCENT } kind; // The last two are over a baseline.
  uint64_t amount;
  double percent;
};

enum { BUDGET_COUNT_LIMIT = 1000 };

GArray *budgets_new(void);

// `name` is a metric's or "resident", and `text` is [FUNCTION=]LIMIT.
bool budgets_add_flag(GArray *budgets, const char *name, const char *text, GError **error);

// One budget a line. An error names the line.
bool budgets_add_text(GArray *budgets, const char *text, size_t size, GError **error);
bool budgets_add_file(GArray *budgets, const char *path, GError **error);

uint64_t budget_limit(const struct budget *budget, uint64_t baseline);
