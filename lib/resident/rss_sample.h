// Takes a picture of a process's resident memory, and keeps it in the ledger: the one routine for
// that, in a process and in the tool.
//
// The kernel says how much of each region is resident, and the ledger's extents say whose it is.
// What libc and the loader map for themselves has no extent, and is known by its shape.
//
// Invariant: each resident page is in exactly one part. The ledger is input.
// Ownership: one thread of one process at a time.
// Context:   safe in a signal handler. It takes time in proportion to regions and resident pages.
#pragma once

#include "resident/rss_schedule.h"

struct mp_rss_sample_job {
  const struct mp_ledger_view *view;
  size_t ledger_size;
  int folder;         // The process's files of /proc are in here,
  const char *prefix; // behind this.
  uint64_t now;
  enum mp_rss_trigger trigger;
};

// Does nothing if the files cannot be read, or there is no memory.
void mp_rss_sample_take(const struct mp_rss_sample_job *job);
