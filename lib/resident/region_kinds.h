// What a region is for, going by what the kernel says of it and of its neighbours.
//
// Context: freestanding; runs in signal handlers and in the tool.
#pragma once

#include "resident/memory_map.h"

#define MP_ARENA_ALIGNMENT (64 * MP_MIB) // Of glibc's arenas for threads.

// The memprof_resident_part of the pages that no extent holds. Call it for each region in turn.
uint32_t mp_region_part(struct mp_regions *regions, struct mp_region *region,
                        const struct mp_region *previous);

bool mp_region_is_file(const struct mp_region *region);

// The name that the program gave to the region's memory, or NULL. It edits the kernel's.
const char *mp_region_given_name(struct mp_region *region);
