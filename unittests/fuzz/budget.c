#include "analysis/compare/budget.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  g_autoptr(GArray) budgets = budgets_new();
  g_autoptr(GError) error = NULL;
  if (budgets_add_text(budgets, (const char *)data, size, &error) == (error != NULL))
    abort();
  for (size_t index = 0; index < budgets->len; index++) {
    const struct budget *budget = &g_array_index(budgets, struct budget, index);
    if (budget->kind != BUDGET_ABSOLUTE && budget_limit(budget, size) < size)
      abort();
  }
  return 0;
}
