// What `run`, `attach` and `top` share: their flags, the output folder, the HTTP server and the
// final report.
#pragma once

#include "cli/view_flags.h"
#include "collect/recording.h"
#include "serve/server.h"

// `detail_flags` has --sample and --depth. `output_flags` has --output, --every, --listen,
// --when-rss, --full and --quiet.
extern const GOptionEntry detail_flags[], output_flags[];

struct recorder {
  struct recording recording;
  bool is_quiet;
  bool has_chosen_folder; // Whether --output was given.
  struct server *server;  // NULL without --listen.
  struct source source;   // What the server serves.
  GHashTable *seen;       // The profiles that were in the folder before.
  bool has_any_passed;    // See `struct recording`.
  GArray *suppressions;   // For the report and the server; may be NULL. Set after recorder_open().
  char **types;           // The same for the patterns of --type.
  char **scopes;          // The patterns of --scope, for the closing report alone.
};

// Checks the parsed flags, binds the server and makes the output folder. Without --output, that is
// `folder`, or the working directory if `folder` is NULL.
bool recorder_open(struct recorder *recorder, const char *folder, GError **error);

// Whether --when-rss was given.
static inline bool has_rss_threshold(const struct recording *recording) {
  return recording->when_rss || recording->when_rss_percent > 0;
}

// Starts the server, if there is one. `take_ended` may be NULL.
void recorder_serve(struct recorder *recorder, profile_source *refresh, ended_source *take_ended,
                    void *context);
// Starts it again after server_pause().
void recorder_resume_serving(struct recorder *recorder);
void recorder_stop_serving(struct recorder *recorder);

// The paths of this run's profiles, ending in NULL. Call either this or recorder_report(), once.
char **recorder_profiles(struct recorder *recorder);

// Prints the report on this run's profiles, unless --quiet. Returns false if there are none.
bool recorder_report(struct recorder *recorder);

// Reads a number of seconds, which may have a fraction.
bool parse_seconds(const char *flag, const char *text, uint64_t *milliseconds, GError **error);
