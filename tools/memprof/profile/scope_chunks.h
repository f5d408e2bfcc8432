// Reads and writes the two chunks about scopes. For reader.c and writer.c.
//
// Invariant: memory and time grow only with the size of the chunks, even if they are corrupt.
#pragma once

#include "profile/profile.h"
#include "profile/raw_parts.h"

// What is known of one raw profile's scopes while it is read. A zero-initialised struct is empty.
struct scope_reading {
  GArray *records;
  GHashTable *records_by_id; // To the index in `records`, plus 1.
  GHashTable *paths_by_id;   // From the id of a stack or part. NULL unless scopes are kept apart.
  const char *only_scope;    // The name of the outermost scope, if there is just one.
};

// Adds the scopes' names, counts and paths to the model. Call it before adding the stacks.
bool scope_reading_begin(struct scope_reading *reading, struct profile *profile,
                         const struct raw_parts *parts, GError **error);

// The path in the model for the stack or part with this id, or 0.
static inline uint32_t scope_path_of_id(const struct scope_reading *reading, uint64_t id) {
  return reading->paths_by_id
             ? GPOINTER_TO_UINT(g_hash_table_lookup(reading->paths_by_id, GSIZE_TO_POINTER(id)))
             : 0;
}

// Returns the model's stack for the id of a stack or part, plus 1; or 0.
typedef uint32_t stack_finder(const void *context, uint64_t id);

// Adds each peak that is higher than the one so far. Call it after adding the stacks.
void scope_reading_add_peaks(const struct scope_reading *reading, struct profile *profile,
                             const struct raw_parts *parts, stack_finder *find,
                             const void *context);
void scope_reading_clear(struct scope_reading *reading);

// Appends the chunks, if the model has scopes. A stack's id is its number plus 1.
void append_scope_chunks(GString *chunks, const struct profile *profile);
