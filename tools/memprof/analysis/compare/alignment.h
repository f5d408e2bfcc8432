// Decides which of two lists of allocating places are the same place, before and after an edit.
#pragma once

#include <glib.h>
#include <stdint.h>

struct place {
  uint64_t group;    // Only places of one group can be the same.
  uint64_t build;    // 0 if unknown.
  uint64_t identity; // Within its build.
  uint64_t position; // Orders the places of a group.
  uint64_t distance; // From the start of its function.
  uint64_t bytes, allocations;
  uint32_t number; // The caller's.
  uint8_t side;    // 0 or 1.
  const struct place *partner;
};

// Sorts an array of `place`, and gives each its partner or NULL.
void align_places(GArray *places);
