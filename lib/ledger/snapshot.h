// Turns a ledger into a profile. The process and the collector both use this routine.
//
// Call mp_snapshot_prepare(), mp_snapshot_take() and mp_snapshot_conclude(), and then pass
// `snapshot.source` to a writer such as mp_raw_write().
//
// Taking a snapshot changes no recorded figure and waits for no thread. The *workspace* is scratch
// memory that the caller provides. A *frozen* snapshot copies the figures. An unfrozen one needs
// less memory, but reads the ledger while the profile is written, and so is right only if nothing
// is recorded meanwhile.
//
// Terms:     ledger: the memory in which a process records its figures (ledger/layout.h).
//            collector: the part of the tool that writes the profiles (protocol/collector.h).
//            stack entry: the ledger's record for one call stack (recorder/stack_entries.h).
// Invariant: the ledger is untrusted. Whatever it contains, this code stays inside the ledger and
//            the workspace, and its time and output are in proportion to the ledger's size.
// Context:   calls no libc function; safe in a signal handler.
#pragma once

#include "format/depth_limit.h"
#include "ledger/layout.h"

// Bounds the work on a damaged ledger. Real processes have far fewer segments.
enum { MP_SEGMENT_LIMIT = 1 << 20 };

// The stack entries of one heap, malloc's or a pool's, that a snapshot will include.
struct mp_heap_plan {
  const struct mp_heap_totals *heap;
  mp_ref newest_entry;
  uint32_t entry_count;
  size_t size_row_capacity;
};

// What a snapshot will include. It fixes the size of the workspace while the ledger keeps growing.
struct mp_snapshot_plan {
  size_t ledger_size; // In bytes: an upper bound that the caller trusts.
  // Empty histogram buckets take room in the profile but none in the ledger, so they need their own
  // limit. The caller may lower it. A histogram that exceeds it is left out.
  size_t zero_bucket_limit;
  mp_ref newest_segment;
  size_t segment_count, paths_size, resident_stack_count, heap_count;
  struct mp_heap_plan heaps[1 + MP_POOL_CAPACITY]; // The first is malloc's.
  struct mp_scope_list scopes;
  bool is_frozen;
};

// The snapshot of one heap. The snapshots of pools lie in the workspace of malloc's snapshot.
struct mp_snapshot {
  struct mp_profile_source source;
  struct memprof_run run;
  bool is_empty;
  struct memprof_moment moments[MP_TIMELINE_CAPACITY + 1];

  // The rest is private to snapshot.c and snapshot_resident.c.
  const struct mp_ledger_view *view;
  struct mp_snapshot_entry *entries;
  char *frozen;
  struct memprof_size_count *size_rows;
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
  struct memprof_resident_stack *resident_stacks;
  mp_ref *resident_entries, next_retainers;
  const struct mp_retainer_piece *retainers;
};

struct mp_snapshot_plan mp_snapshot_prepare(const struct mp_ledger_view *view, size_t ledger_size,
                                            bool is_frozen);
size_t mp_snapshot_workspace_size(const struct mp_ledger_view *view,
                                  const struct mp_snapshot_plan *plan);

// `workspace` must have mp_snapshot_workspace_size() bytes. `now` is in milliseconds since the
// process started. The caller must fill in the resident size of the timeline's last moment.
void mp_snapshot_take(struct mp_snapshot *snapshot, const struct mp_ledger_view *view,
                      const struct mp_snapshot_plan *plan, void *workspace, uint64_t now);

// Whether the snapshot includes the stack entry with this number, which is its id in the profile.
bool mp_snapshot_has_entry(const struct mp_snapshot *snapshot, uint64_t number);

// Call this once `snapshot->run.end` is final. It derives the run's flags from that field, and
// assigns the sequence number. Returns false if the profile has too little in it to be written.
bool mp_snapshot_conclude(struct mp_snapshot *snapshot);
