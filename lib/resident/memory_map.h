// A process's address space as the kernel tells it: its regions from `smaps`, and which of their
// pages are resident from `pagemap`.
//
// Invariant: regions come in rising order and do not overlap, even if the process changes them.
// Context:   raw system calls alone; safe in a signal handler. It is too large for a stack.
#pragma once

#include "base/compiler.h"

#include <memprof/extension_format.h>

struct mp_region {
  struct mp_range range;
  uint64_t resident, anonymous, shared, proportional, swapped; // Bytes. Huge pages count.
  bool is_accessible, is_readable, is_writable, is_private, is_device;
  bool is_undumped, is_unreserved, has_guard, shuns_huge_pages;
  bool is_in_arena;                                   // For the reader to fill in.
  char name[sizeof((struct memprof_named *)0)->name]; // The end of a long one.
};

struct mp_regions {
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

// The files are in `folder`, behind `prefix`. `regions` starts as zeros.
void mp_regions_open(struct mp_regions *regions, int folder, const char *prefix);

// Returns false if anything could not be read.
bool mp_regions_close(struct mp_regions *regions);

// Returns false after the last.
bool mp_regions_next(struct mp_regions *regions, struct mp_region *region);

// The range, protection and name of those that will come next, for the first few dozen. `*place`
// starts as 0.
bool mp_regions_peek(struct mp_regions *regions, size_t *place, struct mp_region *region);

// The resident bytes in whole pages of the region. Before Linux 6.7 that takes time for each
// page, resident or not, and it gives up and fails after 1 TiB of them.
uint64_t mp_regions_count(struct mp_regions *regions, const struct mp_region *region,
                          struct mp_range range);

// Goes through the runs of whole pages of the region that may hold something and can be read
// without giving them memory. Only for the caller's own process.
typedef void mp_page_range_visitor(void *context, struct mp_range run);
void mp_regions_for_each_used(struct mp_regions *regions, const struct mp_region *region,
                              mp_page_range_visitor *visit, void *context);
