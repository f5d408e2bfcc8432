// The locations, functions and mappings of pprof profiles. The table outlives the analyses that
// fill it, so that the server of --listen can still show the stacks of a process that has ended.
//
// Invariant: every location has a mapping. A location's address depends only on its module and its
//            place in it, because collectors match the stacks of two profiles by these addresses.
//            Texts are interned.
#pragma once

#include "analysis/analysis.h"

struct pprof_mapping {
  const char *identity; // The key; as in struct module.
  const char *path, *build_id;
  uint64_t start, limit;
};

struct pprof_function {
  const char *name, *file; // The key.
  const char *system_name; // NULL if it is the same as `name`.
  int start_line;
};

// A frame, or its outer calls if the inner ones are part of the allocator.
struct pprof_location {
  uint64_t address;
  uint32_t mapping, innermost_function; // With `address`, the key.
  uint32_t first_line, line_count;      // In `lines`, innermost first.
};

struct pprof_line {
  uint32_t function;
  int line;
};

// Entries refer to each other by their index in these arrays.
struct pprof_frames {
  GArray *mappings, *functions, *locations, *lines;

  // The rest is private.
  struct index mapping_index, function_index, location_index;
  GHashTable *used_starts;
  const struct analysis *analysis;
  uint32_t *location_of_call; // For `analysis`: the location plus 1, or 0 if not yet known.
};

void pprof_frames_init(struct pprof_frames *frames);
void pprof_frames_clear(struct pprof_frames *frames);

// Chooses the analysis that the next two functions read, and adds its modules as mappings.
void pprof_frames_use(struct pprof_frames *frames, const struct analysis *analysis);

// Returns the location that has this call and those that it was inlined into.
uint32_t pprof_location_of_call(struct pprof_frames *frames, uint32_t call);

// Appends the locations of a stack to `locations`, innermost first.
void pprof_append_stack(struct pprof_frames *frames, uint32_t stack, GArray *locations);

// Returns a location that is no code and only has a name. The table can have one such location.
uint32_t pprof_artificial_location(struct pprof_frames *frames, const char *name);

#define PPROF_ENTRY(frames, kind, number)                                                          \
  (&g_array_index((frames)->kind##s, struct pprof_##kind, number))
