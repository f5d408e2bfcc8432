// Builds one profile in pprof's format, a gzipped protocol buffer, from samples whose stacks are in
// a table of frames.
//
// Invariant: the profile has only the mappings, functions and locations that its samples use. Each
//            kind is numbered 1, 2, 3 and so on in order, or Parca would refuse the profile.
#pragma once

#include "export/pprof_frames.h"

#include <stdio.h>

// The four sample types of a Go program's heap profile, in its order, and the one that is added to
// those when a profile is served.
enum pprof_column {
  ALLOC_OBJECTS,
  ALLOC_SPACE,
  INUSE_OBJECTS,
  INUSE_SPACE,
  IDLE_SPACE,
  SERVED_COLUMNS
};

struct pprof_message;

// `frames` may still grow, and must outlive the message.
struct pprof_message *pprof_message_new(const struct pprof_frames *frames);
void pprof_message_free(struct pprof_message *message);
typedef struct pprof_message owned_pprof_message;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(owned_pprof_message, pprof_message_free)

// Adds a sample type. Add them all before the first sample.
void pprof_add_type(struct pprof_message *message, const char *name, bool is_bytes,
                    bool is_default);

// Adds a sample, with a value for each type. `locations` has the innermost first.
void pprof_add_sample(struct pprof_message *message, const uint32_t *locations, size_t depth,
                      const int64_t *values);

// Adds a comment, which must outlive the message.
void pprof_add_comment(struct pprof_message *message, const char *text);

struct pprof_times {
  uint64_t date, duration; // Milliseconds. `date` counts from 1970, and is 0 if it is unknown.
};

// Writes the profile. `sample_interval` is 0 if every block was recorded.
bool pprof_write(FILE *stream, struct pprof_message *message, struct pprof_times times,
                 uint64_t sample_interval, GError **error);
