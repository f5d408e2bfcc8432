// Puts a profile's memory limit, and the profiler's share of it, into words and into JSON.
#pragma once

#include "profile/profile.h"

#include <jansson.h>

// Returns the summary's line on the limit, or NULL if none is known. Free it with g_free().
char *describe_memory_limit(const struct memprof_run *run);

// Adds the notes on a switch to sampling and on a kill for lack of memory.
void note_memory_limit(GPtrArray *notes, const struct profile *profile);

// Returns null if no limit is known.
json_t *json_memory_limit(const struct memprof_run *run);
