// Takes an *RSS sample*, which breaks a process's resident memory down into heap, allocator,
// stacks, files and so on, and stores it in the ledger. The process and the collector both use it.
//
// The kernel says how much of each region is resident, and the ledger's extents say what the memory
// is for. Memory with no extent is classified by region_kinds.h.
//
// Invariant: each resident page is counted in exactly one part. The ledger is untrusted.
// Ownership: only one thread of one process may sample a ledger at a time.
// Context:   safe in a signal handler. It takes time in proportion to regions and resident pages.
#pragma once

#include "resident/rss_schedule.h"

struct mp_rss_sample_job {
  const struct mp_ledger_view *view;
  size_t ledger_size;
  int folder;         // A directory descriptor in /proc.
  const char *prefix; // What leads from `folder` to the process's files, such as "task/12/".
  uint64_t now;
  enum mp_rss_trigger trigger;
};

// Does nothing if the files cannot be read, or there is no memory.
void mp_rss_sample_take(const struct mp_rss_sample_job *job);
