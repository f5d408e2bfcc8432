// The files, folders and pipes that the user names, opened and checked once and then kept, so that
// the model and the series of snapshots are built from memory.
//
// Terms:     model: the profiles in memory, summed by call stack (profile/profile.h).
// Invariant: memory does not grow with the size of a folder. A plain file is kept as a mapping with
//            no resident pages. Files past a limit on mappings or unpacked bytes are not kept, and
//            are read again when needed. A pipe or a single file is always kept.
#pragma once

#include "profile/contents.h"
#include "profile/profile.h"

// This prefix and a run's id name an empty file beside the run's profiles. While it exists, some of
// the profiles may be missing.
#define RUN_MARKER ".memprof-run."

#define INSPECTION_MARK ".inspection-" // In the name of a profile from `memprof inspect`.

// Whether it is named like a snapshot of a series, or like an inspection.
bool is_snapshot_name(const char *path);
bool is_of_another_run(const char *path, uint64_t run_id);

// The files in `folder` that begin like a raw profile or are named like one, sorted. Only names
// that start with `prefix` are looked at.
GPtrArray *list_profiles(const char *folder, const char *prefix, GError **error);

struct inputs {
  const char *name;   // The first path that the user gave, for messages. Not copied.
  GArray *list;       // An entry for each file or pipe.
  GPtrArray *folders; // Where the files are.
  bool has_folder;    // Whether the user named a folder.
};
typedef struct inputs owned_inputs;

// Opens and checks the files, and the profiles in the folders. `paths` ends in NULL.
struct inputs *inputs_open(char *const *paths, GError **error);
void inputs_free(struct inputs *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(owned_inputs, inputs_free)

// Builds the model from the latest profile of each process.
struct profile *inputs_sum(const struct inputs *self, struct sum_options options, GError **error);

// Calls `visit` for every raw profile, earlier snapshots included, until it fails. `file` is the
// number of the input.
typedef bool raw_visitor(void *context, const struct raw_parts *parts, size_t file, GError **error);
bool inputs_visit(const struct inputs *self, raw_visitor *visit, void *context, GError **error);

// inputs_open() and inputs_sum() in one, for a caller that needs no earlier snapshots.
struct profile *profile_load(char *const *paths, struct sum_options options, GError **error);
