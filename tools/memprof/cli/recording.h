// What the commands that record have in common: their flags, their folder and their report.
#pragma once

#include "cli/view_flags.h"
#include "collect/recording.h"
#include "serve/server.h"

// --sample and --depth; and --output, --every, --listen and --quiet.
extern const GOptionEntry detail_flags[], output_flags[];

struct recorder {
  struct recording recording;
  struct server *server; // Bound, and not started. NULL without --listen.
  GHashTable *seen;      // The profiles that were in the folder.
};

// After parsing. It makes the folder, which is `folder` if that is given.
bool recorder_open(struct recorder *recorder, const char *folder, GError **error);

// Starts the server, if there is one.
void recorder_serve(struct recorder *recorder, profile_source *refresh, void *context);
void recorder_stop_serving(struct recorder *recorder);

// Returns false if no profile has been written.
bool recorder_report(struct recorder *recorder);

// Reads a number of seconds, which may have a fraction.
bool parse_seconds(const char *flag, const char *text, uint64_t *milliseconds, GError **error);
