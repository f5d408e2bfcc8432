// The one parser of a process's memory map. It reads the regions (mappings) from /proc/PID/smaps or
// /proc/PID/maps, and finds their resident pages in /proc/PID/pagemap.
//
// Invariant: regions are returned in order of address and do not overlap, even if the process
//            changes its mappings meanwhile.
// Context:   uses only raw system calls, and no libc; safe in a signal handler. mp_regions has
//            nearly 40 KiB, which could overflow a small thread stack, so the runtime must not put
//            it on one.
#pragma once

#include "base/compiler.h"

#include <memprof/extension_format.h>

struct mp_region {
  struct mp_range range;
  uint64_t offset, inode;                                      // Of the mapped file, or 0.
  uint64_t resident, anonymous, shared, proportional, swapped; // Bytes. Huge pages count.
  uint64_t lazily_freed; // Of `resident`: given up with MADV_FREE, and not written since.
  uint64_t referenced;   // Of `resident`. Valid if `has_referenced`.
  bool has_referenced;
  bool is_marked; // MADV_RANDOM or MADV_SEQUENTIAL; see recorder/watches.h.
  bool is_accessible, is_readable, is_writable, is_executable, is_private, is_device;
  // From VmFlags: MADV_DONTDUMP, MAP_NORESERVE, guard pages, MADV_NOHUGEPAGE.
  bool is_undumped, is_unreserved, has_guard, shuns_huge_pages;
  bool is_in_arena; // Not parsed: resident/region_kinds.h fills it in.
  char name[sizeof((struct memprof_named *)0)->name]; // A long name loses its beginning.
};

// The state of one pass over a memory map.
struct mp_regions {
  // Whether to read `maps` instead of `smaps`. That is much cheaper for the kernel, but gives only
  // each region's range, protection, file and name.
  bool is_brief;
  // Whether the regions that `--idle` has split stay apart. Otherwise `smaps` gives them as one.
  bool keeps_marks;
  bool has_ahead;
  struct mp_region ahead; // The next region, if it has been read already.
  int folder;
  const char *prefix;
  long list, page_map;
  bool has_failed;
  uintptr_t end;
  size_t next, used;
  char text[32 * MP_KIB];
  size_t first_page, page_count, pages_left;
  uint64_t pages[512];
};

// Begins a pass. Each file's path is `prefix` and its name, relative to the descriptor `folder`.
// `regions` starts as zeros, but for `is_brief` and `keeps_marks`.
void mp_regions_open(struct mp_regions *regions, int folder, const char *prefix);

// Begins a pass over files that are open already: `smaps`, and `pagemap` or a negative number.
void mp_regions_adopt(struct mp_regions *regions, int list, int page_map);

// Returns false if anything could not be read.
bool mp_regions_close(struct mp_regions *regions);

// Reads the next region. Returns false after the last one, or on an error.
bool mp_regions_next(struct mp_regions *regions, struct mp_region *region);

// mp_regions_next() for a brief pass. Returns the region's full name, which is valid until the next
// call, or NULL after the last region.
const char *mp_regions_next_brief(struct mp_regions *regions, struct mp_region *region);

// Looks ahead without consuming: each call gives the range, protection and name of one more region
// that follows. `*place` starts as 0. Returns false at the end of the buffer, which has a few dozen
// regions.
bool mp_regions_peek(struct mp_regions *regions, size_t *place, struct mp_region *region);

// Counts the resident bytes in `range`, which is whole pages of `region`. Before Linux 6.7 this
// takes time for every page, resident or not, so the pass fails after 2^28 pages (1 TiB of 4 KiB
// pages).
uint64_t mp_regions_count(struct mp_regions *regions, const struct mp_region *region,
                          struct mp_range range);

// Visits the page ranges of `region` that may contain data, and that can be read without making the
// kernel allocate pages. Their protection does not matter. Returns false if they cannot be listed.
typedef void mp_page_range_visitor(void *context, struct mp_range pages);
bool mp_regions_for_each_used(struct mp_regions *regions, const struct mp_region *region,
                              mp_page_range_visitor *visit, void *context);
