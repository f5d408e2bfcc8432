// Classifies a region of the memory map as stack, allocator, file and so on, from what the kernel
// says about the region and its neighbours. This covers memory that libc and the loader map for
// themselves, which the runtime does not see being mapped.
//
// Context:   calls no libc function; runs in signal handlers and in the tool.
#pragma once

#include "resident/memory_map.h"

#define MP_ARENA_ALIGNMENT (64 * MP_MIB) // Of glibc's arenas for threads.

// Returns the memprof_resident_part for the region's pages that lie in no recorded extent
// (recorder/extents.h). Call it for each region in address order.
uint32_t mp_region_part(struct mp_regions *regions, struct mp_region *region,
                        const struct mp_region *previous);

// Whether a region of that `part` may belong to glibc's main arena, in a process whose glibc does
// not use the data segment. It then maps plain memory, as with glibc.malloc.hugetlb=2.
bool mp_region_may_be_main_heap(const struct mp_region *region, uint32_t part);

// Reads one word of the process. Returns false if it is unreadable.
typedef bool mp_word_reader(void *context, uintptr_t address, uintptr_t *word);

// Confirms from glibc's own headers that a region with `is_in_arena` is part of an arena. Its shape
// only suggests that.
bool mp_region_has_arena_header(const struct mp_region *region, mp_word_reader *read,
                                void *context);

// Whether the region maps an ordinary file, as opposed to anonymous or shared memory.
bool mp_region_is_file(const struct mp_region *region);

// mp_region_part() for a map that cannot be read ahead, as in a core. It finds no arena.
uint32_t mp_region_usual_part(const struct mp_region *region, const struct mp_region *previous);

// Returns the name that the program gave to shared memory, or NULL. It removes " (deleted)" from
// `region->name`.
const char *mp_region_given_name(struct mp_region *region);
