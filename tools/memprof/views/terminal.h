// Text for a person to read, in colour only on a terminal and without NO_COLOR.
#pragma once

#include "analysis/graph/retention_paths.h"
#include "views/metric_words.h"

#include <stdio.h>

struct terminal {
  FILE *stream;
  const char *bold, *dim, *alarm, *plain; // Escape sequences, or empty.
};

struct terminal terminal_on(FILE *stream);

void print_heading(const struct terminal *terminal, const char *heading);
void print_notes(const struct terminal *terminal, const GPtrArray *notes);

// "function at file:line", with no line break.
void print_call(const struct terminal *terminal, const struct call *call);

// One line with `figure` and the site's name, and `remark` after it.
void print_site_line(const struct terminal *terminal, const char *figure,
                     const struct analysis *analysis, const struct site *site, const char *remark);

// The callers of the stack's site. With `brief`, only the first few of the user's own.
void print_callers(const struct terminal *terminal, const struct analysis *analysis, uint32_t stack,
                   bool brief);

// Names a root, as the subject of "holds". Free the result with g_free().
char *describe_root(const struct analysis *analysis, const struct retention_step *root);

// The way from a root through the site. It is not repeated if it ends where `all` last did.
void print_retention_path(const struct terminal *terminal, const struct analysis *analysis,
                          struct retention_paths *all, const struct site *site);

// In brackets. Free it with g_free().
char *describe_losses(const struct losses *losses);

// The dropped blocks that the site's were lost with, if it has dropped none itself.
void print_cause_of_loss(const struct terminal *terminal, const struct analysis *analysis,
                         const struct site *site);

// A line below those.
G_GNUC_PRINTF(2, 3) void print_remark(const struct terminal *terminal, const char *format, ...);
