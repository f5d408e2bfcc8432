// Profiles from files and folders.
#pragma once

#include "profile/contents.h"
#include "profile/profile.h"

// With a run's id, the name of an empty file beside its profiles. It says that they may not be all.
#define RUN_MARKER ".memprof-run."

bool is_snapshot_name(const char *path); // One of a series.
bool is_of_another_run(const char *path, uint64_t run_id);

// The files in `folder` that begin like a raw profile or are named like one, sorted. Only names
// that start with `prefix` are looked at.
GPtrArray *list_profiles(const char *folder, const char *prefix, GError **error);

// Reads the files, and the profiles in the folders, one at a time. `paths` ends in NULL.
struct profile *profile_load(char *const *paths, struct load_options options, GError **error);

// The same, but each snapshot of each process is a profile of its own, which the visitor frees.
typedef void snapshot_visitor(void *context, struct profile *profile);
bool profile_load_each(char *const *paths, struct load_options options, snapshot_visitor *visit,
                       void *context, GError **error);
