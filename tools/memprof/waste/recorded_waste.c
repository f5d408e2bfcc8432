#include "waste/recorded_waste.h"

#include "waste/waste.h"

struct job {
  struct waste_search search;
  const struct recorded_scan *recorded;
};

// The ledger, which names the allocator, may be copied only once the threads are stopped.
static void find(void *context, struct typed_heap *heap, struct heap_scan *scan) {
  struct job *job = context;
  const struct memprof_run *run = &job->recorded->ledger->header->run;
  g_autofree char *allocator = g_strndup(run->allocator, sizeof run->allocator);
  job->search.classes = size_classes_of(allocator, run->flags & MEMPROF_RUN_COUNTED_ACCESSES);
  waste_find(&job->search, heap, scan);
}

static void finish(void *job, struct typed_heap *heap) {
  waste_finish(&((struct job *)job)->search, heap);
}

void scan_with_waste(struct typer *typer, struct live_scan *scan, GString *chunks) {
  struct job job = {.search.is_recorded = true, .recorded = &scan->recorded};
  scan_typing_run(&(struct scan_typing){typer, find, finish, &job}, scan, chunks);
  if (scan->recorded.scan.outcome == MEMPROF_MARKING_DONE)
    waste_write(chunks, job.search.rows);
  waste_search_clear(&job.search);
}
