#include "serve/screen.h"

#include "support/text.h"
#include "views/metric_words.h"

#include <curses.h>
#include <math.h>
#include <unistd.h>

enum { HEADING_LINES = 4, FIGURE_WIDTH = 12, ESCAPE = 27, NARROW = 80 };

static const struct {
  const char *title;
  int key;
} columns[COLUMN_COUNT] = {
    {"LIVE", 'l'}, {"GROWTH/s", 'g'}, {"ALLOCS/s", 'a'}, {"BYTES/s", 'b'}, {"IDLE", 'i'}};

bool screen_check(GError **error) {
  if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
    return FAILURE(error, "top needs a terminal; in a script, use `memprof attach --for SECONDS`");
  if (!newterm(NULL, stdout, stdin))
    return FAILURE(error, "the terminal '%s' is unknown; set TERM", g_getenv("TERM") ?: "");
  endwin();
  return true;
}

void screen_open(void) {
  refresh();
  cbreak();
  noecho();
  keypad(stdscr, TRUE);
  set_escdelay(50);
  curs_set(0);
}

void screen_close(void) { endwin(); }

// Prints one line, cut to the width of the screen.
G_GNUC_PRINTF(3, 4) static void put_line(int line, attr_t style, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  g_autofree char *text = g_strdup_vprintf(format, arguments);
  va_end(arguments);
  char *end = text;
  for (int width = 0; *end && (width += 1 + g_unichar_iswide(g_utf8_get_char(end))) <= COLS;)
    end = g_utf8_next_char(end);
  mvaddnstr(line, 0, text, (int)(end - text));
  mvchgat(line, 0, -1, style, 0, NULL);
}

static struct words figure_in_words(enum column column, double figure) {
  const uint64_t amount = (uint64_t)MIN(fabs(figure) + 0.5, (double)(INT64_MAX / 2));
  return column == COLUMN_ALLOCATIONS ? count_in_words(amount)
         : column == COLUMN_GROWTH && amount
             ? change_in_words(METRIC_LEAKED, figure < 0 ? amount : 0, figure < 0 ? 0 : amount)
             : bytes_in_words(amount);
}

static bool is_shown(const struct screen *self, enum column column) {
  return (COLS >= NARROW || column == self->column) && (column != COLUMN_IDLE || self->idle_status);
}

static char *describe_call(const struct call *call) {
  return call->file ? g_strdup_printf("%s at %s:%d", call->name, base_name(call->file), call->line)
         : call->full_name ? g_strdup_printf("%s in %s", call->name, base_name(call->module))
                           : g_strdup(call->name);
}

static void put_figures(const struct screen *self, int line, attr_t style, const double *figures,
                        const char *name) {
  g_autoptr(GString) text = g_string_new(NULL);
  for (enum column column = 0; column < COLUMN_COUNT; column++) {
    g_autofree char *title =
        g_strconcat(column == self->column ? "*" : "", columns[column].title, NULL);
    const bool is_known = column != COLUMN_IDLE || self->idle_status == MEMPROF_IDLE_DONE;
    if (is_shown(self, column))
      g_string_append_printf(text, "%*s", FIGURE_WIDTH,
                             !figures   ? title
                             : is_known ? figure_in_words(column, figures[column]).text
                                        : "-");
  }
  put_line(line, style, "%s  %s", text->str, name);
}

static void put_site(const struct screen *self, int line, attr_t style,
                     const struct analysis *analysis, const struct watched_site *watched) {
  g_autofree char *name = describe_call(analysis_call(analysis, watched->site->call));
  put_figures(self, line, style, watched->figures, site_label(analysis, watched->site) ?: name);
}

static const struct watched_site *site_in_row(const struct watch *watch, int row) {
  return &g_array_index(watch->sites, struct watched_site, row);
}

static int rows_on_screen(void) { return MAX(LINES - HEADING_LINES - 1, 1); }

static void draw_sites(struct screen *self, const struct watch *watch) {
  self->first_row = CLAMP(self->first_row, self->row - rows_on_screen() + 1, self->row);
  for (int line = 0, row = self->first_row; line < rows_on_screen() && row < (int)watch->sites->len;
       line++, row++)
    put_site(self, HEADING_LINES + line, row == self->row ? A_REVERSE : A_NORMAL, watch->analysis,
             site_in_row(watch, row));
  if (!watch->sites->len)
    put_line(HEADING_LINES, A_NORMAL, "  Nothing has been allocated since attaching.");
  put_line(LINES - 1, A_BOLD,
           "q quit  Enter stack  sort by: l live  g growth  a allocations  b bytes%s",
           self->idle_status ? "  i idle" : "");
}

static void draw_stack(struct screen *self, const struct watch *watch) {
  static const enum metric weights[] = {METRIC_LEAKED, METRIC_LEAKED, METRIC_ALLOCATIONS,
                                        METRIC_BYTES, METRIC_IDLE};
  const struct analysis *analysis = watch->analysis;
  const struct site *site = site_in_row(watch, self->row)->site;
  const enum metric metric =
      site->values[weights[self->column]] ? weights[self->column] : METRIC_BYTES;
  const uint32_t stack = heaviest_stack(analysis, site, metric);
  g_autoptr(GArray) calls = stack_calls(analysis, stack);
  put_site(self, HEADING_LINES, A_BOLD, analysis, site_in_row(watch, self->row));
  put_line(HEADING_LINES + 1, A_NORMAL,
           "The heaviest of %s, with %s of its %s:", count_of(site->stack_count, "stack").text,
           share_in_words(stack_value(analysis, stack, metric), site->values[metric]).text,
           metric == METRIC_LEAKED ? "live bytes"
           : metric == METRIC_IDLE ? "idle bytes"
                                   : metrics[metric].name);
  const int room = MAX(rows_on_screen() - 2, 1);
  self->first_call = CLAMP(self->first_call, 0, MAX((int)calls->len - room, 0));
  for (int line = 0; line < room && self->first_call + line < (int)calls->len; line++) {
    g_autofree char *name = describe_call(
        analysis_call(analysis, g_array_index(calls, uint32_t, self->first_call + line)));
    put_line(HEADING_LINES + 2 + line, A_NORMAL, "%4d  %s", self->first_call + line, name);
  }
  put_line(LINES - 1, A_BOLD, "q quit  Enter back  Up, Down scroll");
}

void screen_draw(struct screen *self, struct watch *watch) {
  const struct profile *profile = watch->analysis->profile;
  const struct process *process = profile_process(profile, 0);
  const GArray *timeline = profile->timeline;
  const uint64_t resident =
      timeline->len
          ? g_array_index(timeline, struct memprof_moment, timeline->len - 1).resident_size
          : 0;
  self->idle_status = profile->idle.facts.status;
  watch_sort(watch, self->column);
  for (int row = 0; self->follows_site && row < (int)watch->sites->len; row++)
    self->row = site_in_row(watch, row)->key == self->site ? row : self->row;
  self->row = CLAMP(self->row, 0, MAX((int)watch->sites->len - 1, 0));
  erase();
  put_line(0, A_BOLD, "pid %lu  %s", process->run.process_id,
           printable_interned(process->command ?: ""));
  put_line(1, A_NORMAL, "%sRSS %s, was %s. Blocks of the last %s%s",
           profile->run.flags & MEMPROF_RUN_FOREIGN_ALLOCATOR ? "SOME CALLS ARE MISSED. " : "",
           bytes_in_words(resident).text, bytes_in_words(profile->run.resident_before).text,
           time_in_words((double)profile->run.duration).text,
           profile->run.sample_interval ? ", estimated." : " only.");
  put_figures(self, 2, A_REVERSE, NULL, "SITE");
  put_figures(self, 3, A_BOLD, watch->totals, "all");
  (self->shows_stack && watch->sites->len ? draw_stack : draw_sites)(self, watch);
  refresh();
}

static void move_by(struct screen *self, const struct watch *watch, int distance) {
  if (self->shows_stack)
    self->first_call += distance;
  else
    self->row = CLAMP(self->row + distance, 0, MAX((int)watch->sites->len - 1, 0));
  if ((self->follows_site = watch->sites->len))
    self->site = site_in_row(watch, self->row)->key;
}

bool screen_take_key(struct screen *self, struct watch *watch, int milliseconds) {
  timeout(milliseconds);
  const int key = getch();
  for (enum column column = 0; column < COLUMN_COUNT; column++)
    if (key == columns[column].key && (column != COLUMN_IDLE || self->idle_status))
      *self = (struct screen){.column = column};
  if (key == '\n' || key == KEY_ENTER || key == ESCAPE || key == KEY_LEFT || key == KEY_RIGHT) {
    self->shows_stack =
        key == KEY_RIGHT || (!self->shows_stack && key != ESCAPE && key != KEY_LEFT);
    self->first_call = 0;
    move_by(self, watch, 0);
  }
  if (key == KEY_UP || key == 'k' || key == KEY_PPAGE)
    move_by(self, watch, key == KEY_PPAGE ? -rows_on_screen() : -1);
  if (key == KEY_DOWN || key == 'j' || key == KEY_NPAGE)
    move_by(self, watch, key == KEY_NPAGE ? rows_on_screen() : 1);
  if (key != ERR)
    screen_draw(self, watch);
  return key != 'q';
}
