// Makes the regions of a core's image, and decides what the memory is that the core leaves out:
// untouched, the same as in a file, or missing (image/stored.h).
//
// The kernel writes a segment for every mapping, with or without contents. gcore writes none for a
// mapping that it leaves out, so the list of mapped files must supply those.
//
// Invariant: writable memory that is left out counts as missing, unless it is a module's data that
//            the process has never changed.
#pragma once

#include "image/core.h"

// A PT_LOAD segment.
struct core_segment {
  struct mp_range range;
  uint64_t offset; // In the file.
  uint64_t dumped; // How many of its first bytes were to be written,
  uint64_t stored; // and how many of those the file has, in whole pages.
  uint32_t flags;  // PF_R, PF_W and PF_X.
};

// Opens `core->stored`, and fills in all but its binaries. `segments` is sorted and has no
// overlaps. Fails if the core was written without the process's own memory.
bool build_core_regions(struct core_image *core, const GArray *segments, GError **error);
