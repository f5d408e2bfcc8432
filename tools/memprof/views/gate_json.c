// The result of a gate as JSON. Scripts depend on it, so fields may be added but not changed.

#include "support/text.h"
#include "views/gate_report.h"
#include "views/json_parts.h"

// A site in the form that `memprof report --json` has, with its figures, scope and stack.
static json_t *json_culprit(const struct outcome *outcome, const struct culprit *culprit) {
  const bool is_relative = outcome->budget->kind != BUDGET_ABSOLUTE;
  json_t *object =
      json_call(culprit->analysis, culprit->analysis->stack_roles[culprit->stack].call);
  json_object_update_new(
      object, json_pack("{so so? ss? so}", "value", json_amount(culprit->values[AFTER]), "baseline",
                        is_relative ? json_amount(culprit->values[BEFORE]) : NULL, "scope",
                        culprit->scope, "stack", json_stack(culprit->analysis, culprit->stack)));
  return object;
}

// An element of "budgets".
static json_t *json_outcome(const struct outcome *outcome) {
  static const char *const verdicts[] = {
      [VERDICT_WITHIN] = "ok", [VERDICT_IN_DOUBT] = "in_doubt", [VERDICT_OVER] = "over"};
  const struct budget *budget = outcome->budget;
  json_t *sites = json_array();
  for (size_t index = 0; index < outcome->culprit_count; index++)
    json_array_append_new(sites, json_culprit(outcome, &outcome->culprits[index]));
  return json_pack(
      "{ss ss? ss? ss so so so so? ss? ss so}", "metric", budget_figure_name(budget), "function",
      budget->function ? printable_interned(budget->function) : NULL, "scope", outcome->scope,
      "verdict", verdicts[outcome->verdict], "value", json_amount(outcome->total.lower),
      "upper_bound", json_amount(outcome->total.upper), "limit", json_amount(outcome->limit.lower),
      "baseline", budget->kind == BUDGET_ABSOLUTE ? NULL : json_amount(outcome->baseline.lower),
      "doubt", outcome->doubt, "summary", outcome->summary, "sites", sites);
}

void print_gate_json(FILE *stream, const struct gate_result *result) {
  json_t *budgets = json_array();
  FOR_EACH_IN(result->outcomes, outcome, outcome) {
    json_array_append_new(budgets, json_outcome(outcome));
  }
  json_print(stream, json_pack("{si si ss? ss? so so}", "version", JSON_FORM_VERSION, "status",
                               result->status, "problem", result->problem, "command_failure",
                               result->command_failure, "budgets", budgets, "notes",
                               json_texts(result->notes)));
}
