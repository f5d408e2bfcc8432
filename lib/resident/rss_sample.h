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

#include "resident/memory_map.h"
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

// The same, for a caller that needs the memory map too. `part` is from mp_region_part(). Returns
// whether the whole map was visited.
typedef void mp_region_visitor(void *context, const struct mp_region *region, uint32_t part);
bool mp_rss_sample_take_visiting(const struct mp_rss_sample_job *job, mp_region_visitor *visit,
                                 void *context);

// What an allocator walker has found in a process that is not recorded. Ranges may be in any order,
// and may overlap.
struct mp_walked_heap {
  const struct mp_range *allocator; // All of the allocator's memory.
  size_t allocator_count;
  // Blocks of many pages, whose resident pages are counted. The others are taken to be resident.
  const struct mp_range *large_blocks;
  size_t large_block_count;
  uint64_t live; // The size of all live blocks.
};

// Takes a sample of any process, without a ledger. `folder` is its folder in /proc, or that of a
// thread. `heap` is NULL if it is unknown. `named` receives the largest files and then the largest
// named mappings, with zeros for unused places. Returns false if the process cannot be read.
bool mp_rss_sample_unrecorded(int folder, const struct mp_walked_heap *heap,
                              struct memprof_picture *rss_sample,
                              struct memprof_named named[2 * MP_NAMED_CAPACITY]);

// Marks the heap as unknown. Memory of the allocator that we cannot recognise is "other" already,
// so the rest joins it there.
static inline void mp_rss_sample_forget_heap(struct memprof_picture *rss_sample) {
  uint64_t *parts = rss_sample->parts;
  rss_sample->malloc_memory += parts[MEMPROF_IN_HEAP] + parts[MEMPROF_IN_ALLOCATOR];
  parts[MEMPROF_IN_OTHER] += parts[MEMPROF_IN_HEAP] + parts[MEMPROF_IN_ALLOCATOR];
  parts[MEMPROF_IN_HEAP] = parts[MEMPROF_IN_ALLOCATOR] = rss_sample->live = rss_sample->rounding =
      0;
  rss_sample->flags |= MEMPROF_PICTURE_UNKNOWN_HEAP | MEMPROF_PICTURE_NO_ROUNDING;
}
