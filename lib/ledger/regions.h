// A process's address space as the kernel tells it: its regions from `smaps`, and which of their
// pages are resident from `pagemap`.
//
// Invariant: regions come in rising order and do not overlap, even if the process changes them.
// Context:   raw system calls alone; safe in a signal handler. It is too large for a stack.
#pragma once

#include "common/compiler.h"

#include <memprof/extension_format.h>

struct mp_region {
  struct mp_range range;
  uint64_t resident, anonymous, shared, proportional; // Bytes. Huge pages count.
  bool is_accessible, is_writable, is_private;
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

// The resident bytes in whole pages of the region. Before Linux 6.7 that takes time for each
// page, resident or not, and it gives up and fails after 1 TiB of them.
uint64_t mp_regions_count(struct mp_regions *regions, const struct mp_region *region,
                          struct mp_range range);
