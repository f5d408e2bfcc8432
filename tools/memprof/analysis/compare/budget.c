#include "analysis/compare/budget.h"

#include "support/text_file.h"

#include <string.h>

static void clear_budget(void *pointer) {
  struct budget *budget = pointer;
  g_free(budget->function);
  g_free(budget->scope);
}

// The pattern of a `part` such as "kind:PATTERN" or "kind PATTERN", or NULL. kind::f is a function.
static const char *pattern_of_kind(const char *part, const char *kind) {
  const size_t length = strlen(kind);
  if (!part || g_ascii_strncasecmp(part, kind, length) || !part[length] ||
      !strchr(": \t", part[length]) || part[length + 1] == ':')
    return NULL;
  return part + length + 1 + strspn(part + length + 1, " \t");
}

GArray *budgets_new(void) {
  GArray *budgets = g_array_new(FALSE, FALSE, sizeof(struct budget));
  g_array_set_clear_func(budgets, clear_budget);
  return budgets;
}

static bool parse_limit(struct budget *budget, char *text, GError **error) {
  bool is_relative = *g_strstrip(text) == '+', is_bytes = metrics[budget->metric].is_bytes;
  const char *number = text + is_relative + strspn(text + is_relative, " \t");
  char *end;
  budget->kind = !is_relative                  ? BUDGET_ABSOLUTE
                 : g_str_has_suffix(text, "%") ? BUDGET_PERCENT
                                               : BUDGET_ADDED;
  budget->percent = g_ascii_strtod(number, &end);
  if (budget->kind == BUDGET_PERCENT
          ? end > number && end == number + strspn(number, "0123456789.") &&
                g_str_equal(end + strspn(end, " \t"), "%")
          : parse_amount(number, is_bytes, &budget->amount))
    return true;
  return FAILURE(error, "'%s' is not a limit; write it like %s or, over a baseline, +10%%", text,
                 is_bytes ? "4096 or 1.5MiB" : "25000 or 25k");
}

static bool add_budget(GArray *budgets, const char *name, const char *function, char *limit,
                       GError **error) {
  struct budget budget = {.metric = METRIC_MAPPED,
                          .is_resident = !g_ascii_strcasecmp(name, "resident")};
  if (!budget.is_resident && !metric_named(name, &budget.metric, error))
    return false;
  const char *scope = pattern_of_kind(function, "scope");
  if (scope && (!*scope || budget.metric == METRIC_MAPPED))
    return *scope ? FAILURE(error, "%s is of a whole process; for a scope, use peak", name)
                  : FAILURE(error, "a scope's name is missing; * stands for every scope");
  if (budget.is_resident && function)
    return FAILURE(error, "resident is of a whole process; for a function, use peak or mapped");
  if (budgets->len == BUDGET_COUNT_LIMIT)
    return FAILURE(error, "more than %d budgets", BUDGET_COUNT_LIMIT);
  if (function && !*function)
    return FAILURE(error, "a function's name is missing");
  if (!parse_limit(&budget, limit, error))
    return false;
  budget.scope = g_strdup(scope);
  budget.function = scope ? NULL : g_strdup(function);
  g_array_append_val(budgets, budget);
  return true;
}

// Cuts `text` at its last = or <=, since a function's name may contain those too. Returns the limit
// that follows, or NULL.
static char *split_off_limit(char *text) {
  char *sign = strrchr(text, '=');
  if (!sign)
    return NULL;
  sign[sign > text && sign[-1] == '<' ? -1 : 0] = '\0';
  g_strstrip(text);
  return sign + 1;
}

bool budgets_add_flag(GArray *budgets, const char *name, const char *text, GError **error) {
  g_autofree char *copy = g_strdup(text);
  char *limit = split_off_limit(copy);
  return add_budget(budgets, name, limit ? copy : NULL, limit ?: copy, error);
}

static bool add_line(void *budgets, char *line, GError **error) {
  char *comment = strchr(line, '#');
  // A # within a word is part of a lambda's name.
  while (comment && comment > line && !g_ascii_isspace(comment[-1]))
    comment = strchr(comment + 1, '#');
  if (comment)
    *comment = '\0';
  if (!*g_strstrip(line))
    return true;
  char *limit = split_off_limit(line), *scope = line + strcspn(line, " \t");
  if (*scope)
    *scope++ = '\0';
  g_strstrip(scope);
  if (!limit || (*scope && (g_ascii_strncasecmp(scope, "in", 2) || !g_ascii_isspace(scope[2]))))
    return FAILURE(error, "expected METRIC <= LIMIT, or METRIC in FUNCTION <= LIMIT");
  return add_budget(budgets, line, *scope ? g_strstrip(scope + 2) : NULL, limit, error);
}

bool budgets_add_text(GArray *budgets, const char *text, size_t size, GError **error) {
  return read_lines(text, size, add_line, budgets, error);
}

bool budgets_add_file(GArray *budgets, const char *path, GError **error) {
  const size_t earlier = budgets->len;
  const bool added = read_lines_of_file(path, add_line, budgets, error) &&
                     (budgets->len > earlier || FAILURE(error, "it has no budget"));
  g_prefix_error(error, "%s: ", path);
  return added;
}

const char *budget_type(const struct budget *budget) {
  return pattern_of_kind(budget->function, "type");
}

uint64_t budget_limit(const struct budget *budget, uint64_t baseline) {
  if (budget->kind == BUDGET_PERCENT)
    return saturating_add(baseline,
                          (uint64_t)MIN((long double)baseline * budget->percent / 100, 0x1p63L));
  return saturating_add(budget->kind == BUDGET_ADDED ? baseline : 0, budget->amount);
}
