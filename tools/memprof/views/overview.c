// Each section is printed into memory and wrapped. Sections take the room that is left in the order
// of their importance, with fewer entries if need be, and are then printed in the order of reading.

#include "views/overview.h"

#include "profile/resident.h"
#include "views/findings.h"
#include "views/free_memory.h"
#include "views/growth.h"
#include "views/next_commands.h"
#include "views/notes.h"
#include "views/ranking.h"
#include "views/report_verdict.h"
#include "views/summary.h"
#include "views/wrapping.h"

#include <stdlib.h>
#include <string.h>

enum {
  // One screen has 45 lines, and `run` and `attach` print up to three around the report.
  LINE_LIMIT = 42,
  SITE_DIVISOR = 33, // A site with under 3% of a ranking is left out.
  LEAD_SITES = 4,
  OTHER_SITES = 2,
  FINDINGS_SHOWN = 4
};

// In the order of reading.
enum section {
  VERDICT,
  FACTS,
  GROWTH,
  LEAD,
  SECOND, // The heap if mappings lead, and otherwise the mappings.
  LOST,
  RETAINED,
  IDLE,
  LIVE,
  COLD,
  CHURN,
  FREE_MEMORY,
  FINDINGS,
  NOTES,
  NEXT,
  SECTION_COUNT
};

struct overview {
  const struct analysis *analysis;
  struct highlights found;
  struct terminal terminal; // Its stream is that of the section being printed.
  char *const *arguments;
  GPtrArray *notes;
  GString *sections[SECTION_COUNT]; // Wrapped. NULL for one that is left out.
  size_t lines;                     // Of those.
};

// Prints each text on a line of its own.
static void print_lines(const struct overview *self, const GPtrArray *lines, const char *indent) {
  for (size_t index = 0; index < lines->len; index++)
    fprintf(self->terminal.stream, "%s%s\n", indent, (const char *)lines->pdata[index]);
}

// How many of the summary's rows under a label add to the verdict.
static size_t rows_wanted(const struct overview *self, const char *label) {
  static const struct {
    const char *label;
    size_t rows;
  } wanted[] = {{"Command", 1},    {"Allocator", 1}, {"Attached", 1},     {"Inspected", 1},
                {"Joint peak", 1}, {"Allocated", 1}, {"Accesses", 1},     {"By hint", 3},
                {"Scope", 1},      {"Scopes", 4},    {"Memory limit", 1}, {"Pools", 4}};
  // Summed over several processes, these two count shared pages in each.
  if (g_str_equal(label, "Peak heap") || g_str_equal(label, "Resident"))
    return self->analysis->profile->run.process_count > 1 ? 0 : 1 + g_str_equal(label, "Resident");
  for (size_t index = 0; index < G_N_ELEMENTS(wanted); index++)
    if (g_str_equal(label, wanted[index].label))
      return wanted[index].rows;
  return 0;
}

// Prints the first `most` rows of the summary that add to the verdict.
static void print_facts(const struct overview *self, size_t most) {
  const struct terminal *terminal = &self->terminal;
  g_autoptr(GPtrArray) summary = summarize(self->analysis);
  for (size_t index = 0, left = 0, shown = 0; index < summary->len && shown < most; index += 2) {
    const char *label = summary->pdata[index];
    left = *label ? rows_wanted(self, label) : left;
    if (!left)
      continue;
    g_autofree char *text =
        shortened(summary->pdata[index + 1],
                  g_str_equal(label, "Command") ? terminal->width - LABEL_WIDTH - 1 : SIZE_MAX);
    fputs(shown++ ? "" : "\n", terminal->stream);
    print_summary_row(terminal, label, text);
    left--;
  }
}

// The first `most` sites of a ranking, without those that are too small to matter.
static GPtrArray *notable_sites(const struct analysis *analysis, enum metric metric, size_t most) {
  GPtrArray *ranking = rank_sites(analysis, metric, most);
  for (guint index = ranking->len; index-- > 1;) {
    const struct site *site = ranking->pdata[index];
    if (MAX(site->values[metric], metric == METRIC_LOST ? site->dropped_with_all : 0) <
        analysis->totals.values[metric] / SITE_DIVISOR)
      g_ptr_array_remove_index(ranking, index);
  }
  return ranking;
}

// Whether the metric's ranking would begin with a site that the heap's ranking has shown.
static bool repeats_heap(const struct overview *self, enum metric metric) {
  const enum metric heap = self->found.heap_metric;
  const bool leads = heap == self->found.lead_metric;
  if (!self->sections[leads ? LEAD : SECOND])
    return false;
  g_autoptr(GPtrArray) shown =
      notable_sites(self->analysis, heap, leads ? LEAD_SITES : OTHER_SITES);
  return g_ptr_array_find(shown, top_site(self->analysis, metric), NULL);
}

// The metric that a section ranks by, or METRIC_COUNT if it is not worth showing.
static enum metric metric_of(const struct overview *self, enum section section) {
  const struct analysis *analysis = self->analysis;
  const struct highlights *found = &self->found;
  static const enum metric fixed[SECTION_COUNT] = {
      [LOST] = METRIC_LOST,   [RETAINED] = METRIC_RETAINED, [IDLE] = METRIC_IDLE,
      [LIVE] = METRIC_LEAKED, [COLD] = METRIC_COLD,         [CHURN] = METRIC_ALLOCATIONS};
  if (section == LEAD)
    return top_site(analysis, found->lead_metric) ? found->lead_metric : METRIC_COUNT;
  enum metric metric = section != SECOND                     ? fixed[section]
                       : found->lead_metric == METRIC_MAPPED ? found->heap_metric
                                                             : METRIC_MAPPED;
  if (section == CHURN && metric_matters(analysis, found, METRIC_TEMPORARY))
    metric = METRIC_TEMPORARY;
  if (!metric_matters(analysis, found, metric) || !top_site(analysis, metric))
    return METRIC_COUNT;
  // After a leak scan, the blocks that were never freed are either lost or in use.
  if (section == LIVE && metric_is_in(analysis->profile, METRIC_LOST))
    return METRIC_COUNT;
  return (section == LIVE || section == CHURN) && repeats_heap(self, metric) ? METRIC_COUNT
                                                                             : metric;
}

// Prints the first `most` sites of a ranking.
static void print_sites(const struct overview *self, enum metric metric, size_t most) {
  const struct analysis *analysis = self->analysis;
  if (metric == METRIC_COUNT)
    return;
  g_autoptr(GPtrArray) sites = notable_sites(analysis, metric, most);
  g_autoptr(retention_paths) all = metric == METRIC_RETAINED ? retention_paths_new(analysis) : NULL;
  const bool repeats_pages = metric == METRIC_MAPPED && analysis->profile->run.process_count > 1;
  g_autofree char *heading =
      g_strconcat(metric_title(analysis->profile, metric),
                  repeats_pages ? ", with shared pages in each process" : "", NULL);
  print_heading(&self->terminal, heading);
  for (size_t index = 0; index < sites->len; index++)
    print_ranked_site(&self->terminal, analysis, sites->pdata[index], metric, all, true);
}

// Prints the advice on the allocator's free memory, if there is much of it at the highest RSS.
static void print_free_memory(const struct overview *self) {
  g_autoptr(GPtrArray) lines = g_ptr_array_new_with_free_func(g_free);
  if (self->found.rss_sample && notable_slack(self->found.rss_sample))
    describe_free_memory(lines, self->analysis->profile);
  if (lines->len)
    print_heading(&self->terminal, "Free memory");
  print_lines(self, lines, "  ");
}

// Prints the first `most` findings that matter, except what the verdict has said in full.
static void print_important_findings(const struct overview *self, size_t most) {
  g_autoptr(GArray) findings = important_findings(self->analysis, &self->found);
  for (guint index = findings->len; index--;)
    if (g_array_index(findings, struct finding, index).kind == FINDING_INTERPRETER_POOLS)
      g_array_remove_index(findings, index);
  g_array_set_size(findings, (guint)MIN(findings->len, most));
  print_findings(&self->terminal, self->analysis, "Findings", findings);
}

// Prints the first `most` notes, and the number of the others.
static void print_first_notes(const struct overview *self, size_t most) {
  enum { NOTE_WIDTH = 480 }; // Only a note with a long list of names has more.
  g_autoptr(GPtrArray) shown = g_ptr_array_new_with_free_func(g_free);
  for (size_t index = 0; index < MIN(most, self->notes->len); index++)
    g_ptr_array_add(shown, shortened(self->notes->pdata[index], NOTE_WIDTH));
  const size_t rest = self->notes->len - shown->len;
  if (rest)
    ADD_TEXT(shown, "--full has %s on these figures.", count_of(rest, "more note").text);
  print_notes(&self->terminal, shown);
}

// Prints a section with at most `most` entries, or nothing if it does not apply.
static void print_section(const struct overview *self, enum section section, size_t most) {
  const struct analysis *analysis = self->analysis;
  if (section == VERDICT) {
    g_autoptr(GPtrArray) verdict = report_verdict(analysis);
    print_lines(self, verdict, "");
  } else if (section == FACTS) {
    print_facts(self, most);
  } else if (section == GROWTH) {
    if (analysis->growth)
      print_growth(&self->terminal, analysis, analysis->growth, most, true);
  } else if (section == FREE_MEMORY) {
    print_free_memory(self);
  } else if (section == FINDINGS) {
    print_important_findings(self, most);
  } else if (section == NOTES) {
    print_first_notes(self, most);
  } else if (section == NEXT) {
    print_next_commands(&self->terminal, analysis, &self->found, self->arguments);
  } else {
    print_sites(self, metric_of(self, section), most);
  }
}

// By how much the further lines of a wrapped line are indented, so that they align with its text.
static size_t indent_for(enum section section, const char *line) {
  const size_t own = strspn(line, " ");
  return section == VERDICT                              ? 2
         : section == FACTS                              ? LABEL_WIDTH + 1
         : section == NOTES                              ? strlen("Note: ")
         : section == FINDINGS || section == FREE_MEMORY ? MAX(own, 4)
                                                         : MAX(own, FIGURE_WIDTH) + 4;
}

// The wrapped text of a section.
static GString *render(struct overview *self, enum section section, size_t most) {
  GString *wrapped = g_string_new(NULL);
  char *text = NULL;
  size_t size = 0;
  if (!(self->terminal.stream = open_memstream(&text, &size)))
    g_error("out of memory");
  print_section(self, section, most);
  fclose(self->terminal.stream);
  for (char *line = text, *end; (end = strchr(line, '\n')); line = end + 1) {
    *end = '\0';
    append_wrapped(wrapped, line, section == NEXT ? SIZE_MAX : self->terminal.width,
                   indent_for(section, line));
  }
  free(text);
  return wrapped;
}

// The number of lines of a section's text, which may be NULL.
static size_t lines_of(const GString *text) {
  size_t count = 0;
  for (size_t index = 0; text && index < text->len; index++)
    count += text->str[index] == '\n';
  return count;
}

// Gives a section as many entries as fit, up to `most`. It may have been added with fewer before.
static void fit(struct overview *self, enum section section, size_t most) {
  const size_t others = self->lines - lines_of(self->sections[section]);
  for (; most; most--) {
    g_autoptr(GString) text = render(self, section, most);
    if (!text->len)
      return;
    if (others + lines_of(text) > LINE_LIMIT && section != VERDICT && section != NEXT)
      continue;
    if (self->sections[section])
      g_string_free(self->sections[section], TRUE);
    self->lines = others + lines_of(text);
    self->sections[section] = g_steal_pointer(&text);
    return;
  }
}

void print_overview(const struct terminal *terminal, const struct analysis *analysis,
                    char *const *arguments) {
  // In the order of importance. Each claim of the verdict gets one entry before any gets more.
  static const struct {
    enum section section;
    size_t most;
  } steps[] = {{VERDICT, 1},
               {NEXT, 1},
               {NOTES, 1},
               {LEAD, 1},
               {GROWTH, 1},
               {NOTES, 6},
               {SECOND, 1},
               {LOST, 1},
               {FREE_MEMORY, 1},
               {FINDINGS, 1},
               {IDLE, 1},
               {FACTS, 12},
               {LEAD, LEAD_SITES},
               {RETAINED, 1},
               {FINDINGS, FINDINGS_SHOWN},
               {GROWTH, OTHER_SITES},
               {LOST, OTHER_SITES},
               {SECOND, OTHER_SITES},
               {IDLE, OTHER_SITES},
               {COLD, OTHER_SITES},
               {LIVE, OTHER_SITES},
               {CHURN, 1}};
  g_autoptr(GPtrArray) notes = important_notes_of(analysis);
  struct overview self = {analysis, find_highlights(analysis), *terminal, arguments, notes, {0}, 0};
  self.terminal.width = width_of_terminal(terminal->stream);
  for (size_t index = 0; index < G_N_ELEMENTS(steps); index++)
    fit(&self, steps[index].section, steps[index].most);
  for (enum section section = 0; section < SECTION_COUNT; section++) {
    g_autoptr(GString) text = self.sections[section];
    fputs(text ? text->str : "", terminal->stream);
  }
}
