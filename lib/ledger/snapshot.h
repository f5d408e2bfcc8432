// Makes a profile of a ledger: the one routine for that, in a process and in the tool.
//
// It changes no figure and waits for nobody. A frozen snapshot has its own copy of the figures. Any
// other reads them while the profile is written, and is right only if nobody is recording.
//
// Invariant: the ledger is input. Whatever it holds, this stays inside it and the workspace, and
//            takes time and gives output in proportion to its size.
// Context:   freestanding; safe in a signal handler.
#pragma once

#include "format/depth_limit.h"
#include "ledger/layout.h"

// Far above what a process lists.
enum { MP_SEGMENT_LIMIT = 1 << 20 };

struct mp_heap_plan {
  const struct mp_heap_totals *heap;
  mp_ref newest_entry;
  uint32_t entry_count;
};

struct mp_snapshot_plan {
  size_t ledger_size; // What the reader knows it to be at most.
  // A histogram's runs of zeros take no room in the ledger, so they have a limit of their own,
  // which the reader may lower. A histogram that does not fit is left out.
  size_t zero_bucket_limit;
  mp_ref newest_segment;
  size_t segment_count, paths_size, resident_stack_count, heap_count;
  struct mp_heap_plan heaps[1 + MP_POOL_CAPACITY]; // The first is malloc's.
  bool is_frozen;
};

// Of one book. That of malloc's has the pools' in its workspace.
struct mp_snapshot {
  struct mp_profile_source source;
  struct memprof_run run;
  bool is_empty;
  struct memprof_moment moments[MP_TIMELINE_CAPACITY + 1];

  const struct mp_ledger_view *view;
  struct mp_snapshot_entry *entries;
  char *frozen;
  int64_t peak;
  uint32_t live_scan_number;
  size_t steps, next_part, part_entry;
  struct {
    size_t first;
    uint64_t counts[MP_PIECE_BUCKETS];
    mp_ref places[2 * MP_THREAD_NAME_CAPACITY];
  } buckets;
  uint64_t frames[MP_DEPTH_LIMIT];
  struct memprof_thread threads[MP_BUSIEST_THREADS];
  struct memprof_owed missing[MP_MISSING_CAPACITY];
  char thread_names[MP_THREAD_NAME_CAPACITY * (MP_THREAD_NAME_SIZE + 1)];
  char command[MP_COMMAND_CAPACITY];
  char pool_name[MP_POOL_NAME_SIZE];
  struct memprof_picture rss_samples[1 + MP_RSS_SAMPLE_CAPACITY];
  struct memprof_named named[2 * MP_NAMED_CAPACITY];
  mp_ref *resident_entries, next_retainers;
  const struct mp_retainer_piece *retainers;
};

struct mp_snapshot_plan mp_snapshot_prepare(const struct mp_ledger_view *view, size_t ledger_size,
                                            bool is_frozen);
size_t mp_snapshot_workspace_size(const struct mp_ledger_view *view,
                                  const struct mp_snapshot_plan *plan);

// `workspace` has that size. `now` is in the process's time. The last moment has no resident size.
void mp_snapshot_take(struct mp_snapshot *snapshot, const struct mp_ledger_view *view,
                      const struct mp_snapshot_plan *plan, void *workspace, uint64_t now);

// Call once the run's end is filled in: gives it the flags and the sequence number that follow.
// Returns false if there is nothing worth a file.
bool mp_snapshot_conclude(struct mp_snapshot *snapshot);
