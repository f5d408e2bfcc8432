// Takes an *RSS sample*, which breaks a process's resident memory down into heap, allocator,
// stacks, files and so on, and stores it in the ledger. The process and the collector both use it.
//
// The kernel says how much of each region is resident, and the ledger's extents say what the memory
// is for. Memory with no extent is classified by region_kinds.h.
//
// Terms:     ledger: the memory in which a process records its figures (ledger/layout.h).
//            collector: the part of the tool that writes the profiles (protocol/collector.h).
//            extent: an address range whose use is recorded (recorder/extents.h).
// Invariant: each resident page is counted in exactly one of those categories, called parts. The
//            ledger is untrusted.
// Threads:   only one thread of one process may sample a ledger at a time.
// Context:   safe in a signal handler. It takes time in proportion to regions and resident pages.
#pragma once

#include "resident/rss_schedule.h"

struct mp_rss_sample_job {
  const struct mp_ledger_view *view;
  size_t ledger_size;
  int folder;         // A directory descriptor in /proc.
  const char *prefix; // What leads from `folder` to the process's files, such as "task/12/".
  uint64_t now;       // Milliseconds since the process started.
  enum mp_rss_trigger trigger;
};

// Does nothing if the files cannot be read, or memory runs out.
void mp_rss_sample_take(const struct mp_rss_sample_job *job);
