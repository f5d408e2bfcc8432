// Detects a stale profile: one whose source files have changed since the profiled build.
//
// The checksums of the sources are kept in a file, since the hinted build often overwrites the
// binary that they could otherwise be compared with.
#pragma once

#include "symbolize/locator.h"

// Writes the file `list`, with a line for each of the user's sources that is on a stack in
// `module`: its checksum, or "-" if it is already newer than `binary`, and then its path.
bool list_sources(const struct profile *profile, const struct module *module,
                  const struct search_places *places, const char *binary, const char *list,
                  GError **error);

// Counts the sources in `list` that have changed. Returns the path of the first, or NULL; free it
// with g_free().
char *first_changed_source(const char *list, size_t *count);
