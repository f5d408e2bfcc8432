// Finds the roots of the leak scan: the memory whose pointers keep blocks reachable. That is all
// memory except the allocator's, the profiler's, the blocks themselves, and the unused parts of
// stacks. Memory of unknown purpose is a root, so an error here hides a leak and never invents one.
//
// The image and its stopped threads are enough. All else that the caller knows makes the roots more
// exact, and may be left as zeros.
#pragma once

#include "heap/graph.h"
#include "heap/memory.h"
#include "protocol/scan_stop.h"
#include "resident/extent_list.h"

struct root_facts {
  const struct mp_list *threads;   // Of mp_stopped_thread.
  const struct mp_list *registers; // Of uintptr_t.

  struct mp_thread_layout layout;
  // Ranges with a known use. Those of the allocator and the profiler are no roots.
  struct mp_extent_lists extents;
  // The allocator's module, if that is not libc. It also points to free memory, and so is no root.
  struct mp_range allocator;
  struct mp_range unused; // On the stack of a thread in a dump: the runtime's own frames.
};

// Adds the roots to the graph, which has all its blocks. `copies` receives the pointers that the
// kernel holds, and must last as long as the roots do.
enum memprof_marking roots_find(struct heap_graph *graph, struct heap_memory *memory,
                                const struct root_facts *facts, struct spill_array *copies);
