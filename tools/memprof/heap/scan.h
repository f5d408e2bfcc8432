// The leak scan: finds the lost blocks of a process image, and what retains the others. It does not
// know where the blocks come from. heap/recorded.h is the block source for a recorded process.
//
// 1. heap_scan_open() lists the image's regions.
// 2. The block source adds its blocks to `graph`, with graph_add_block(). It may index them too.
// 3. heap_scan_read() finds the roots and reads all pointers. The process may then continue.
// 4. heap_scan_analyse() computes `rows`.
// A step does nothing after an earlier one has failed.
//
// Invariant: the image is untrusted. A figure is either complete or absent. Memory that grows with
//            the heap lies on disk (heap/spill.h).
// Context:   the files of this folder use no library, and make raw system calls alone, because the
//            runtime's helper program links them too (heap/helper).
#pragma once

#include "heap/edges.h"
#include "heap/retention.h"
#include "heap/roots.h"

// It must not be moved while it is open.
struct heap_scan {
  struct spill_space space;
  struct heap_memory memory;
  struct heap_graph graph;
  bool wants_retention;
  bool keeps_node_rows; // May be set before heap_scan_analyse().

  // The result. A block source that fails sets `outcome` too.
  enum memprof_marking outcome, retention;
  struct spill_array rows;      // Of mp_scan_row. The subject of a row for blocks is their label.
  struct spill_array node_rows; // As in retention_input, with `keeps_node_rows`.

  // The rest is private.
  const struct mp_list *threads;
  struct spill_array modules, copies;
};

// Returns whether the scan can go on. `folders` is as in spill_space. The threads must be stopped.
bool heap_scan_open(struct heap_scan *scan, const struct process_image *image,
                    const char *const *folders, bool wants_retention);

// The list of threads in `facts` must last until heap_scan_analyse() has returned.
void heap_scan_read(struct heap_scan *scan, const struct root_facts *facts,
                    const struct edge_rules *rules);

// Frees all but the result. The arguments are as in retention_input.
void heap_scan_analyse(struct heap_scan *scan,
                       uint64_t (*hash_label)(void *context, uint32_t label, size_t depth),
                       void *context);

// Frees everything. Does nothing to a scan that is all zeros.
void heap_scan_close(struct heap_scan *scan);
