// The pieces that the text reports share: headings, sites, stacks and notes. They use colour only
// on a terminal, and not if NO_COLOR is set.
//
// Terms:     site: the line of the user's code that allocates (analysis/analysis.h).
#pragma once

#include "analysis/graph/retention_paths.h"
#include "views/metric_words.h"

#include <stdio.h>

// The columns for the label of a summary's row, and for the figure before a site.
enum { LABEL_WIDTH = 13, FIGURE_WIDTH = 18 };

// export/html_sites.c lists the fields without `width`.
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

struct terminal {
  FILE *stream;
  const char *bold, *dim, *alarm, *plain; // Escape sequences, or empty.
  size_t width; // The columns that the short report may fill. 0 in all other output.
};

struct terminal terminal_on(FILE *stream);

// The columns of the stream's terminal, or those in $COLUMNS, kept between 40 and 120.
size_t width_of_terminal(FILE *stream);

// Whether this is the short report, which cuts long paths further and omits nameless callers.
static inline bool is_short(const struct terminal *terminal) { return terminal->width != 0; }

void print_summary_row(const struct terminal *terminal, const char *label, const char *text);
void print_heading(const struct terminal *terminal, const char *heading);
void print_notes(const struct terminal *terminal, const GPtrArray *notes);

// "function at file:line", with no line break.
void print_call(const struct terminal *terminal, const struct call *call);

// One line with `figure` and the site's name, and `remark` after it.
void print_site_line(const struct terminal *terminal, const char *figure,
                     const struct analysis *analysis, const struct site *site, const char *remark);

// Prints the callers of the stack's site. With `brief`, only the first few in the user's own code.
void print_callers(const struct terminal *terminal, const struct analysis *analysis, uint32_t stack,
                   bool brief);

// One line with `figure`, the call that names the stack's site and `remark`, and then the first few
// callers. It shows a place in the code, whatever the analysis is grouped by.
void print_stack_of_site(const struct terminal *terminal, const char *figure,
                         const struct analysis *analysis, uint32_t stack, const char *remark);

// Names a root, as the subject of "holds". Free the result with g_free().
char *describe_root(const struct analysis *analysis, const struct retention_step *root);

// Prints the retention path from a root through the site. If it is the path that was printed last
// from `all`, it only refers to that.
void print_retention_path(const struct terminal *terminal, const struct analysis *analysis,
                          struct retention_paths *all, const struct site *site);

// How many of the lost blocks were dropped, in parentheses. Free the result with g_free().
char *describe_losses(const struct losses *losses);

// If the site dropped no blocks itself, prints the site of the dropped blocks that its own were
// lost with.
void print_cause_of_loss(const struct terminal *terminal, const struct analysis *analysis,
                         const struct site *site);

// Prints a dimmed line, indented under a site.
G_GNUC_PRINTF(2, 3) void print_remark(const struct terminal *terminal, const char *format, ...);
