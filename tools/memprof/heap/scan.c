#include "heap/scan.h"

#include "heap/losses.h"

bool heap_scan_open(struct heap_scan *scan, const struct process_image *image,
                    const char *const *folders, bool wants_retention) {
  const struct spill_array empty = {.space = &scan->space};
  *scan = (struct heap_scan){.space.folders = folders,
                             .wants_retention = wants_retention,
                             .rows = empty,
                             .node_rows = empty,
                             .modules = empty,
                             .copies = empty};
  graph_init(&scan->graph, &scan->space);
  scan->outcome = memory_open(&scan->memory, image, &scan->space);
  return scan->outcome == MEMPROF_MARKING_DONE;
}

// Takes over any failure of the arrays or the reads. Returns whether there is work left to do.
static bool can_continue(struct heap_scan *scan) {
  if (scan->space.has_failed)
    scan->outcome = MEMPROF_MARKING_NO_MEMORY;
  else if (scan->memory.outcome != MEMPROF_MARKING_DONE)
    scan->outcome = scan->memory.outcome;
  return scan->outcome == MEMPROF_MARKING_DONE && scan->graph.counted;
}

// A process that has been killed has no used pages, so a last read confirms that it is still there.
static void confirm_process(struct heap_scan *scan) {
  const struct mp_stopped_thread *thread = scan->threads->items;
  char byte;
  if (!scan->memory.image->read(scan->memory.image, thread->pointer, &byte, 1))
    scan->outcome = MEMPROF_MARKING_NO_ACCESS;
}

void heap_scan_read(struct heap_scan *scan, const struct root_facts *facts,
                    const struct edge_rules *rules) {
  scan->threads = facts->threads;
  if (can_continue(scan))
    scan->outcome = scan->graph.span.size || graph_index(&scan->graph)
                        ? roots_find(&scan->graph, &scan->memory, facts, &scan->copies)
                        : MEMPROF_MARKING_NO_MEMORY;
  if (can_continue(scan))
    edges_read(&scan->graph, &scan->memory, rules);
  if (can_continue(scan) && scan->wants_retention)
    root_modules_list(&scan->memory, &scan->modules);
  if (can_continue(scan))
    confirm_process(scan);
}

// Frees all but the result.
static void drop_graph(struct heap_scan *scan) {
  memory_close(&scan->memory);
  graph_drop(&scan->graph);
  spill_drop(&scan->modules);
  spill_drop(&scan->copies);
}

void heap_scan_analyse(struct heap_scan *scan,
                       uint64_t (*hash_label)(void *context, uint32_t label, size_t depth),
                       void *context) {
  memory_close(&scan->memory);
  graph_drop_index(&scan->graph);
  nodes_release(&scan->graph.nodes);
  if (can_continue(scan) && !losses_find(&scan->graph, &scan->rows))
    scan->outcome = MEMPROF_MARKING_NO_MEMORY;
  if (scan->rows.count && scan->memory.has_closed_pages) { // They may point to the lost blocks.
    scan->outcome = MEMPROF_MARKING_NO_ACCESS;
    spill_drop(&scan->rows);
  }
  const struct retention_input input = {
      &scan->graph, &scan->modules, scan->threads,
      hash_label,   context,        scan->keeps_node_rows ? &scan->node_rows : NULL};
  scan->retention = !scan->wants_retention ? MEMPROF_MARKING_OFF
                    : can_continue(scan)   ? retention_find(&input, &scan->rows)
                                           : scan->outcome;
  drop_graph(scan);
}

void heap_scan_close(struct heap_scan *scan) {
  drop_graph(scan);
  spill_drop(&scan->rows);
  spill_drop(&scan->node_rows);
}
