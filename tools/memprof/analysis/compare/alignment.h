// Matches the allocating places (sites or stacks) of two profiles, whose source may have been
// edited in between. Within one build, places match exactly. Across builds they are matched in
// order by sequence alignment, as diff matches lines, scored by how alike their allocations are.
//
// Terms:     site: the line of the user's code that allocates (analysis/analysis.h).
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct place {
  uint64_t group;    // Only places with the same group can match.
  uint64_t build;    // A hash of the build ids; 0 if unknown.
  uint64_t identity; // Tells places apart within one build.
  uint64_t position; // Orders the places of a group.
  uint64_t distance; // Lines from the start of its function.
  uint64_t bytes, allocations;
  uint32_t number; // The caller's own number for the place.
  uint8_t side;    // Which of the two profiles it is from: 0 or 1.
  const struct place *partner;
};

// Whether two amounts differ by at most a sixteenth, as when a struct has gained a field.
static inline bool are_near(uint64_t left, uint64_t right) {
  return MAX(left, right) - MIN(left, right) <= MAX(left, right) / 16;
}

// Sorts an array of `place`, and gives each its partner or NULL.
void align_places(GArray *places);
