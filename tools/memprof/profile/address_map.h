// Translates the run-time addresses in one raw profile into frames of the model, each a module and
// an address in its file, by the profile's table of loaded segments.
//
// Terms:     model: the profiles in memory, summed by call stack (profile/profile.h).
#pragma once

#include "format/raw_writer.h"
#include "profile/profile.h"
#include "profile/raw_parts.h"

struct address_map {
  struct profile *profile;
  const struct raw_parts *parts;   // NULL for a profile that is not written yet.
  struct mapped_segment *segments; // Sorted by address.
  const struct module **modules;   // By entry of the segment table.
  size_t count;
  // A direct-mapped cache, since the same addresses recur in many stacks.
  struct recent_frame {
    uint64_t address;
    uint32_t number; // The frame's, plus 1; 0 in an empty slot.
  } *recent;
  size_t recent_mask;
};

// Adds the modules to the profile. `map` must be cleared even on failure.
bool address_map_build(struct address_map *map, struct profile *profile,
                       const struct raw_parts *parts, GError **error);
// The same for a profile that is about to be written.
struct address_map address_map_of_source(struct profile *profile,
                                         const struct mp_profile_source *source);
void address_map_clear(struct address_map *map);

// Returns the number of the frame at `address`, which is added to the profile if it is new.
uint32_t address_map_find(struct address_map *map, uint64_t address);

// address_map_find() through the cache.
static inline uint32_t address_map_frame(struct address_map *map, uint64_t address) {
  struct recent_frame *recent = &map->recent[hash_add(0, address) & map->recent_mask];
  if (G_UNLIKELY(!recent->number || recent->address != address))
    *recent = (struct recent_frame){address, address_map_find(map, address) + 1};
  return recent->number - 1;
}
