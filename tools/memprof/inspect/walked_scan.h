// Analyses an image whose heap was not recorded: walks the allocators, types and labels the blocks,
// and runs the leak scan (heap/scan.h) over them.
//
// Invariant: no block is called lost unless the image has all that may point to it. Only memory
//            that a walker has claimed for its allocator is left out of the roots.
#pragma once

#include "heap/recorded.h"
#include "inspect/labels.h"
#include "inspect/walked_heap.h"
#include "waste/waste.h"

// It starts as zeros, and must not be moved.
struct walked_scan {
  struct walked_heap heap; // Its blocks move into the scan's graph.
  GArray *labels;          // Of block_label. The scan's rows number them from 1.
  GArray *large_blocks;    // Of mp_range: the blocks whose resident pages are worth counting.
  uint64_t live_bytes;
  uint64_t unreached_bytes, unreached_blocks; // As in memprof_inspection.
  struct heap_scan scan;
  struct typed_heap *types;
  struct waste_search waste;
  const char **fields;   // By row of the scan; see typed_heap_credit_fields().
  bool lacks_epoll_data; // The caller sets it for a core of a process that uses epoll.
  // The caller sets these two for a core from a debugger; see inspect/hidden_mappings.h.
  bool is_from_debugger;
  uint64_t loader;
  bool may_lack_mapping; // The result of that search.

  // Private.
  const struct stored_image *stored;
  struct mp_list threads;
  struct spill_array slack;
};

// Walks the heap. It may be called again, for a later image. `folders` is as in spill_space.
void walked_scan_walk(struct walked_scan *self, const struct stored_image *stored,
                      const char *const *folders);

// Fills in the rest. `records` is NULL unless we are attached to the process, and then only its
// facts and its ledger are used. Returns false if the blocks could not be listed, as for lack of
// room. Any other failure shows in the scan's outcome. `typer` has loaded the image, and must
// outlive the scan.
bool walked_scan_analyse(struct walked_scan *self, const struct recorded_scan *records,
                         struct typer *typer);

void walked_scan_close(struct walked_scan *self);
