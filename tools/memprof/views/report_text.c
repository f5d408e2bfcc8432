#include "views/findings.h"
#include "views/idle.h"
#include "views/inspection.h"
#include "views/notes.h"
#include "views/overview.h"
#include "views/ranking.h"
#include "views/report.h"
#include "views/report_verdict.h"
#include "views/summary.h"

// An inspection has few rankings, and its labels take one line each, so its overview lists more.
enum { LABELS_SHOWN = 10, BINS_SHOWN = 5 };

// Prints the `top` largest findings of each kind in the set `kinds`.
static void print_kinds(const struct terminal *terminal, const struct analysis *analysis,
                        const char *heading, unsigned kinds, size_t top) {
  g_autoptr(GArray) findings = find_findings(analysis, kinds, top);
  print_findings(terminal, analysis, heading, findings);
}

static void explain_cold_rule(const struct terminal *terminal, const struct analysis *analysis) {
  const struct cold_rule rule = analysis->options->cold_rule;
  g_autoptr(GPtrArray) outlook = describe_outlook(analysis);
  print_heading(terminal, "What to expect");
  for (size_t index = 0; index < outlook->len; index++)
    fprintf(terminal->stream, "  %s\n", (const char *)outlook->pdata[index]);
  fprintf(terminal->stream,
          "\nA stack is cold if its blocks live at least %g s on average (--cold-lifetime) and get "
          "fewer\n"
          "than %g accesses per byte and second (--cold-density). This run took %s.\n"
          "`memprof flags --use` takes the same two options, and builds with the hints.\n",
          rule.lifetime, rule.density, time_in_words((double)analysis->duration).text);
}

// Whether the overview should rank by this metric. Lost bytes have their own ranking, so they do
// not count towards that of the bytes never freed. Nearly every program leaves a few blocks and has
// a few temporary ones, so those two rankings need over 1%.
static bool adds_to_summary(const struct analysis *analysis, enum metric metric) {
  const uint64_t *totals = analysis->totals.values;
  const uint64_t rest =
      totals[metric] - (metric == METRIC_LEAKED ? MIN(totals[METRIC_LOST], totals[metric]) : 0);
  return rest > (metric == METRIC_LEAKED      ? totals[metric] / 100
                 : metric == METRIC_TEMPORARY ? totals[METRIC_ALLOCATIONS] / 100
                                              : 0);
}

// The overview of a profile with an inspection. Only `attach --inspect` has the last two metrics.
static void print_inspection(const struct terminal *terminal, const struct analysis *analysis,
                             struct report_request request) {
  const enum metric questions[] = {METRIC_LOST, METRIC_RETAINED, METRIC_ALLOCATIONS,
                                   METRIC_TEMPORARY};
  if (analysis->totals.values[METRIC_LEAKED])
    print_ranking(terminal, analysis, METRIC_LEAKED,
                  request.is_top_default ? LABELS_SHOWN : request.top, true);
  for (size_t index = 0; index < G_N_ELEMENTS(questions); index++)
    if (adds_to_summary(analysis, questions[index]))
      print_ranking(terminal, analysis, questions[index], request.top, true);
  if (!has_filters(analysis->options))
    print_bins(terminal, analysis->profile, request.is_top_default ? BINS_SHOWN : request.top);
  print_kinds(terminal, analysis, "Findings", USUAL_FINDINGS, request.top);
}

void print_report(const struct terminal *terminal, const struct analysis *analysis,
                  struct report_request request) {
  const bool is_overview = request.metric == METRIC_COUNT && !request.is_by_growth;
  if (is_overview && !request.is_full && request.arguments) {
    print_overview(terminal, analysis, request.arguments);
    return;
  }
  g_autoptr(GPtrArray) verdict = is_overview ? report_verdict(analysis) : NULL;
  for (size_t index = 0; verdict && index < verdict->len; index++)
    fprintf(terminal->stream, "%s\n%s", (const char *)verdict->pdata[index],
            index + 1 == verdict->len ? "\n" : "");
  g_autoptr(GPtrArray) summary = summarize(analysis);
  for (size_t index = 0; index < summary->len; index += 2)
    print_summary_row(terminal, summary->pdata[index], summary->pdata[index + 1]);

  if (analysis->growth && request.metric != METRIC_IDLE)
    print_growth(terminal, analysis, analysis->growth, request.top, !request.is_by_growth);
  if (is_overview && is_inspected(analysis->profile)) {
    print_inspection(terminal, analysis, request);
  } else if (is_overview) {
    const enum metric questions[] = {
        METRIC_LOST,        METRIC_RETAINED,  usual_metric(analysis->profile),
        METRIC_MAPPED,      METRIC_IDLE,      METRIC_LEAKED,
        METRIC_ALLOCATIONS, METRIC_TEMPORARY, METRIC_COLD};
    for (size_t index = 0; index < G_N_ELEMENTS(questions); index++)
      if (adds_to_summary(analysis, questions[index]))
        print_ranking(terminal, analysis, questions[index], request.top, true);
    print_kinds(terminal, analysis, "Findings", USUAL_FINDINGS, request.top);
  } else if (request.is_by_growth) {
    print_kinds(terminal, analysis, "Findings", 1 << FINDING_INTERPRETER_POOLS, 1);
  } else {
    print_ranking(terminal, analysis, request.metric, request.top, false);
  }
  if (request.metric == METRIC_IDLE || request.is_by_growth)
    print_idle_series(terminal, analysis);
  if (request.metric == METRIC_COLD) {
    print_kinds(terminal, analysis, "Cannot be hinted", 1 << FINDING_CANNOT_BE_HINTED, request.top);
    print_kinds(terminal, analysis, "Near misses", 1 << FINDING_NEARLY_COLD, request.top);
    explain_cold_rule(terminal, analysis);
  }
  g_autoptr(GPtrArray) notes = notes_of(analysis);
  print_notes(terminal, notes);
}
