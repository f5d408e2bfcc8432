#include "cli/attaching.h"
#include "serve/screen.h"

#include <ftw.h>
#include <stdlib.h>

// The waits are in milliseconds. After an update, the tool rests REST_PER_UPDATE times as long as
// it took, so that a large program does not keep a CPU busy.
enum { FIRST_WAIT = 200, PERIOD = 1000, KEY_WAIT = 50, REST_PER_UPDATE = 3 };

static struct recorder recorder;

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
  (void)status, (void)kind, (void)place;
  return remove(path);
}

static bool show(struct attachment *attachment, const struct view_request *view, GError **error) {
  const struct source source =
      live_source(attachment_refresh, attachment, view_options_for(view, FOR_PEOPLE));
  struct watch watch = {0};
  struct screen screen = {.column = COLUMN_LIVE};
  bool goes_on = should_stay(attachment, FIRST_WAIT);
  screen_open();
  for (gint64 due = 0; goes_on && should_stay(attachment, 0);) {
    const gint64 began = g_get_monotonic_time();
    if (began >= due) {
      struct analysis *analysis = current_analysis(&source, watch.analysis, error);
      if (!analysis)
        break;
      watch_update(&watch, analysis);
      screen_draw(&screen, &watch);
      due = began + MAX(PERIOD * 1000L, (1 + REST_PER_UPDATE) * (g_get_monotonic_time() - began));
    }
    goes_on = screen_take_key(&screen, &watch, KEY_WAIT);
  }
  screen_close();
  watch_clear(&watch);
  if (!attachment_is_there(attachment)) {
    g_clear_error(error);
    tell("the process has ended or called exec");
  }
  return !*error;
}

static int run(const struct command *self, char **arguments, GError **error) {
  struct view_request view = DEFAULT_VIEW_REQUEST;
  g_autofree char *scope = NULL;
  const GOptionEntry own[] = {
      {"scope", 0, G_OPTION_FLAG_HIDDEN, G_OPTION_ARG_FILENAME, &scope, NULL, NULL},
      G_OPTION_ENTRY_NULL};
  const GOptionEntry *tables[] = {
      own, detail_flags,
      VIEW_FLAGS(&view, FLAGS_GROUP, FLAGS_FILTERS, FLAGS_TYPE, FLAGS_PLACES, FLAGS_WRAPPERS),
      NULL};
  char **operands = parse_options_into(&view, self, arguments, tables, error);
  if (operands && (scope || view.options.grouping == BY_SCOPE))
    return FAILURE_WITH(EXIT_BAD_INPUT, error,
                        "scopes are not seen after attaching; start the program with `memprof "
                        "run`, and then use `memprof inspect PID --group scope` or --scope");
  pid_t id;
  g_autofree char *folder =
      operands && parse_process_id(operands, &id, error) && screen_check(error)
          ? g_dir_make_tmp("memprof-top-XXXXXX", error)
          : NULL;
  if (!folder)
    return EXIT_BAD_INPUT;
  struct attachment *attachment =
      recorder_open(&recorder, folder, error) ? attach_to(id, &recorder.recording, error) : NULL;
  bool is_done = attachment && show(attachment, &view, error);
  if (attachment) {
    is_done &= leave(attachment);
    attachment_free(attachment);
  }
  nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
  return is_done ? EXIT_SUCCESS : EXIT_BAD_INPUT;
}

const struct command top_command = {
    .name = "top",
    .summary = "Watch which sites of a running process hold, grow and allocate most",
    .example = "memprof top 1234",
    .operands = "PID",
    .details =
        "It attaches as `memprof attach` does, and keeps no profile. Keys: l, g, a and b sort; "
        "Enter shows\na site's stack; q leaves.",
    .run = run};
