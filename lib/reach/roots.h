// Finds the roots of the leak scan: the memory whose pointers keep blocks reachable. That is all
// memory except the allocator's, the profiler's, the blocks themselves, and the unused parts of
// stacks. Memory of unknown purpose is a root, so an error here hides a leak and never invents one.
//
// Context:   as in graph.h.
#pragma once

#include "reach/graph.h"
#include "reach/threads.h"

struct mp_root {
  struct mp_range range; // It is readable.
  enum memprof_holder_kind kind;
  uint32_t subject; // A thread's id, or a mapping's mapper.
};

// All zeros is ready, but for the first four.
struct mp_roots {
  struct mp_range libc;
  struct mp_range allocator; // Its module, if that is not libc: it also points to free memory.
  struct mp_range unused;    // On the caller's stack: our frames, and what returned calls left.
  const struct mp_threads *threads;
  struct mp_list list;
};

// Once, on the main thread.
void mp_roots_start(void);

// Also adds the readable page ranges to the graph, and calls mp_graph_finish().
enum memprof_marking mp_roots_find(struct mp_roots *roots, struct mp_graph *graph);

// Globals come first, and then what lasts less long. `source` is NULL for a block that is a root.
typedef void mp_root_visitor(void *context, const struct mp_root *root, const uintptr_t *source,
                             struct mp_node *target);
void mp_roots_scan(const struct mp_roots *roots, const struct mp_graph *graph,
                   mp_root_visitor *visit, void *context);

// For __lsan_register_root_region(), or with -1 its reverse. Inside the recorder, from any thread.
void mp_roots_register(struct mp_arena *arena, struct mp_range range, int change);
