// Runs the scan of a recorded process (heap/live_scan.h) with types. The DWARF of its globals is
// read before the threads are stopped, and the blocks are typed while they are.
#pragma once

#include "heap/live_scan.h"
#include "typing/typed_heap.h"

struct scan_typing {
  struct typer *typer; // Keep one for all scans of a process.
  // Each is called unless it is NULL or the scan has failed. The first runs while the threads are
  // stopped, perhaps in a child process that shares our memory.
  void (*while_readable)(void *context, struct typed_heap *heap, struct heap_scan *scan);
  void (*after_analysis)(void *context, struct typed_heap *heap);
  void *context;
};

// Does all that live_scan_run() does. Appends to `chunks` the types of the stacks, and the fields
// of the retainers.
void scan_typing_run(const struct scan_typing *typing, struct live_scan *scan, GString *chunks);
