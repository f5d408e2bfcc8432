// The *ledger* is the memory in which the runtime keeps everything that it records about a process.
// This file gives its layout, which lets another process, the collector, read it at any time.
//
// Objects in it refer to each other by offset, since each process maps it at a different address.
// It is not a file format: the tool and the runtime that share a ledger must be of one build.
//
// Invariant: the ledger is consistent after every single store, since the process may be killed at
//            any point. Objects never move, and none crosses the boundary of a granule.
// Ordering:  a writer fills an object, and then links it with a releasing store or
//            compare-and-swap. Readers follow links with acquiring loads.
#pragma once

#include "format/raw_writer.h"
#include "ledger/tally.h"
#include "os/mapping.h"
#include "os/placement.h"

typedef uint32_t mp_ref; // An offset into the ledger, in 8-byte words. 0 means none.

#define MP_LEDGER_CAPACITY ((size_t)4 << 30)
#define MP_LEDGER_GRANULE (256 * MP_KIB) // The ledger is mapped in pieces of this size.
#define MP_COMMAND_CAPACITY (16 * MP_KIB)

enum {
  MP_LEDGER_VERSION = 1,
  MP_TIMELINE_CAPACITY = 256,
  MP_THREAD_NAME_CAPACITY = 256,
  MP_THREAD_NAME_SIZE = 16,
  MP_OTHER_THREADS = 1, // The thread name that stands for all names that do not fit.
  MP_BUSIEST_THREADS = 8,
  MP_MISSING_CAPACITY = 64,
  MP_PENDING_CHILD_CAPACITY = 2048,
  MP_POOL_CAPACITY = 64,
  MP_POOL_NAME_SIZE = 64,
  MP_RSS_SAMPLE_CAPACITY = 64,
  MP_NAMED_CAPACITY = 16, // The largest files listed, and also the largest named mappings.
  MP_PIN_CAPACITY = 32,
  MP_ARENA_RANGE_CAPACITY = 256, // 16 GiB in the 64 MiB heaps of glibc's arenas.
  MP_OWN_PAGE_SLOTS = 256,
  MP_PIECE_RETAINERS = 85,
  MP_ALLOCATING_CALL_CAPACITY = 8192,
  MP_CHUNK_FRAMES = 5,
  MP_PIECE_BUCKETS = 32,
  MP_BUCKET_LIMIT = 1 << 24, // Histograms cover the first 128 MiB of a block.
};

// Frames, stack chunks and stack entries are each kept in binary hash tries, and begin with these
// links. Successive bits of the hash choose the child.
struct mp_branching {
  mp_ref children[2];
};

// One distinct frame, stored once and shared by all stacks.
struct mp_frame {
  struct mp_branching branching;
  uint64_t frame;
};

// Consecutive frames, innermost first. Stacks with the same outer frames share their chunks.
struct mp_stack_chunk {
  struct mp_branching branching;
  mp_ref outer;
  mp_ref frames[MP_CHUNK_FRAMES];
};

// The figures for one call stack under one thread name. The innermost frames are seldom shared, so
// references to mp_inner_depth() of them lie directly before the entry, and not in a chunk.
struct mp_stack_entry {
  struct mp_branching branching;
  uint64_t hash;
  // The thread totals of the only thread that writes `tally`. Other threads write shards.
  mp_ref owner;
  mp_ref extras;
  mp_ref older;
  uint32_t number;       // Entries are numbered from 1 as they are made.
  uint32_t first_number; // The entry for this stack's first thread name, or 0 in that entry.
  mp_ref outer;          // The first stack chunk.
  uint16_t thread_name;
  uint8_t depth;
  uint8_t flags;
  mp_ref scoped; // Its mp_scoped_entry (scope_layout.h), or 0 outside any scope.
  struct mp_tally tally;
};

// Returns how many of a stack's frames are stored with its entry. The rest fill whole chunks.
static inline size_t mp_inner_depth(size_t depth) {
  enum { LEAST = 3 };
  return depth < LEAST ? depth : LEAST + (depth - LEAST) % MP_CHUNK_FRAMES;
}

// An additional tally of a stack entry, for a thread that does not own the entry.
struct mp_shard {
  mp_ref next;
  mp_ref previous; // A hint for unlinking, which may be out of date.
  mp_ref entry;    // The stack entry, while the shard is on that entry's list.
  // Only in a `departed` shard: the shard that was last added to it. Readers skip that shard, which
  // may still be on the list.
  mp_ref absorbed;
  struct mp_tally tally;
};

// Consecutive buckets of an access histogram, starting at bucket `first`.
struct mp_histogram_piece {
  mp_ref next; // The list ascends by `first`, and omits pieces that are all zeros.
  uint32_t first;
  uint64_t counts[MP_PIECE_BUCKETS];
};

struct mp_histogram {
  mp_ref pieces;
  uint32_t size;
};

// The parts of a stack entry that few entries need, made on demand.
struct mp_extras {
  mp_ref shards;   // Any thread may push a shard. Removing one takes the lock `is_locked`.
  mp_ref departed; // A shard with the sum of all removed shards. It is replaced, never changed.
  // A seqlock-style counter: a reader retries if a removal has changed it meanwhile.
  uint32_t version;
  uint32_t is_locked;
  struct mp_histogram histogram;
  // The results of a live-block scan. They are valid if this number equals the header's.
  uint32_t live_scan_number;
  mp_ref live_scan; // A shard that is on no list.
  struct mp_histogram live_scan_histogram;
};

// One thread's contribution to a heap's totals. A later thread may reuse it.
struct mp_thread_totals {
  int64_t net; // Bytes allocated less bytes freed.
  // This thread's share of the peak tracker's `reserved`; see recorder/peak_tracker.h.
  int64_t reserved;
  uint64_t allocated_at;
  int64_t rounding;             // What size classes add to `net`.
  struct memprof_thread thread; // The thread that uses these totals now.
  int64_t inherited_freed;      // Bytes freed of blocks from before a fork.
  mp_ref older;
} __attribute__((aligned(MP_CACHE_LINE)));

struct mp_peak_tracker {
  int64_t reserved; // The sum of `reserved` over all thread totals.
  int64_t peak;
  int64_t threshold; // The heap size that counts as a new peak.
  uint64_t peak_time;
} __attribute__((aligned(MP_CACHE_LINE)));

// The totals of one heap: malloc's, or a pool's. A pool's blocks may lie inside malloc's, so the
// totals of different heaps are never added.
struct mp_heap_totals {
  struct mp_peak_tracker peak_tracker;
  mp_ref newest_entry, newest_thread_totals;
  uint32_t further_entries; // Entries for a stack's second or later thread name.
  uint32_t moment_count;
  // A bound on the rows of its size histograms in a profile. It only sizes a snapshot's workspace,
  // and needs no ordering.
  uint32_t most_size_rows;
  uint64_t unrecorded_blocks, unrecorded_bytes, misuses;
  char name[MP_POOL_NAME_SIZE];
  // The timeline. Its shares name stack entries by number.
  struct memprof_moment moments[MP_TIMELINE_CAPACITY];
};

// An *extent* is an address range whose use is known, such as a mapping or a large block. Extents
// do not overlap, except that a large block may lie inside another extent.
struct mp_extent {
  struct mp_range range; // Its size is 0 while it is unused or being changed.
  uint32_t part;         // A memprof_resident_part.
  mp_ref mapper;
  mp_ref older;
  // Not 0 for a *probe*: a small block whose pages are counted to estimate how much of all small
  // blocks is resident. It stands for this many times MP_PROBE_SPACING bytes of them.
  uint32_t probe_weight;
};

// A small block is a probe if it holds a multiple of this address (systematic sampling). The prime
// factor keeps the sample from following an allocator's alignment.
#define MP_PROBE_SPACING (17 * MP_SMALLEST_PAGE_SIZE)

// A copy of the list of the profiler's own mappings; see os/mapping.h.
struct mp_own_mappings {
  uint32_t version; // Incremented after each change.
  // Each is an array of MP_OWN_PAGE_SLOTS mp_range. A range's size is 0 while it is being changed.
  mp_ref pages[MP_MAP_SLOT_LIMIT / MP_OWN_PAGE_SLOTS];
};

// A call stack that has mapped memory under one mapping name.
struct mp_mapper {
  mp_ref entry;
  mp_ref older;
  uint32_t is_named;          // The program has named it. Otherwise an RSS sample gives the name.
  uint32_t rss_sample_number; // `bytes` is valid if this equals the number in mp_resident.
  uint64_t bytes;
  // `bytes_at_dump` is valid if this equals the number in mp_resident. It is 0 until a dump has
  // found resident pages.
  uint64_t dump_number, bytes_at_dump;
  uint64_t is_aged; // The program has cleared referenced bits, so `--idle` cannot tell its use.
  char name[sizeof((struct memprof_resident_stack *)0)->name];
};

// A *pin*: a stack whose few live blocks keep the allocator from returning much free memory.
struct mp_pin {
  mp_ref entry;
  struct memprof_resident_figures figures;
};

// All that is recorded about resident memory.
struct mp_resident {
  mp_ref newest_extent, newest_mapper;
  uint32_t extent_count; // It includes the slots for the profiler's own mappings.
  uint32_t has_mapped;
  uint64_t flags;                              // MEMPROF_PICTURE_* flags for every RSS sample.
  int64_t inherited_bytes, inherited_rounding; // Of the parent's heap at the fork.

  // Written by whoever takes RSS samples: the collector while it is there, and otherwise the
  // process.
  uint32_t rss_sample_number; // Incremented whenever `highest` is replaced.
  uint32_t is_timed;          // `highest` was taken on a timer, while the process ran.
  uint32_t rss_sample_count;
  uint32_t dump_number; // Counts the samples that were taken for a dump.
  // During an mremap(), a mapping has no extent. recorder/mappings.c increments these before and
  // after, with release, and an RSS sample reads them with acquire to learn that it overlapped one.
  uint32_t remaps_begun, remaps_ended;
  uint64_t most_profiler; // The most resident bytes that the profiler itself has had.
  struct memprof_picture highest, last, rss_samples[MP_RSS_SAMPLE_CAPACITY];
  struct memprof_named named[2 * MP_NAMED_CAPACITY];

  uint64_t pinned_slack; // The allocator's free memory when the pins were found.
  struct mp_pin pins[MP_PIN_CAPACITY];
  // The large regions that `last` has found to be glibc's, by address. They may change while they
  // are read, so they serve only for estimates.
  uint32_t arena_range_count;
  struct mp_range arena_ranges[MP_ARENA_RANGE_CAPACITY];
};

// A node in the list of retainers. Each leak scan reuses the nodes of the one before.
struct mp_retainer_piece {
  mp_ref next;
  struct memprof_holder retainers[MP_PIECE_RETAINERS];
};

// A segment of a loaded module.
struct mp_listed_segment {
  mp_ref older;
  uint32_t path_size; // The path follows this struct. The size includes its terminator.
  struct memprof_raw_segment raw;
  uint64_t file_offset;
  struct memprof_stamp stamp;
};

// Whether the collector is writing a profile. A checkpoint is brief enough for a dump to wait for.
enum { MP_NOT_BUSY, MP_BUSY, MP_BUSY_BRIEFLY };

// The requests of a process to its collector; see protocol/collector.h. The process waits on
// `gathered`, `served` and `polls_taken` as futexes.
struct mp_requests {
  uint32_t asked, gathered, served;
  uint32_t abandoned; // The last request that the process has stopped waiting for.
  uint32_t wants_file;
  int32_t error;
  uint32_t polls_asked, polls_taken, trigger;
  uint32_t is_busy; // An MP_*BUSY* value. A busy collector answers no RSS polls.
  uint32_t filters; // 1 plus the most seccomp filters of any thread at a dump's RSS poll, or 0.

  // The leak scan; see protocol/scan.h.
  uint32_t scans_asked, scans_done;
  uint32_t scan_outcome, retention_outcome; // Each an enum memprof_marking, for `scans_done`.
  uint32_t scan_in_use; // The scan whose rows the profile needs, or 0 if they are in the ledger.
  uint32_t scan_has_rows;
  uint64_t scan_call;
};

// A block that is being freed. It may have left the block store, but its contents are intact.
struct mp_freed_block {
  uint64_t address, size, key;
};

// What an inspection costs besides reading the heap, as the bytes that could be read in that time.
#define MP_INSPECTION_BASE_COST MP_MIB

// The state of `memprof run --inspect`; see runtime/peak_inspection.h. The process increments
// `asked`, and waits on `done` as a futex. Costs are in bytes of memory read.
struct mp_inspection_requests {
  uint32_t asked, done;
  uint64_t facts; // The address of the process's mp_scan_facts.
  struct mp_freed_block freed;
  uint64_t last_size; // The heap's size at the last inspection. Both sides write it.
  uint64_t last_peak; // The peak when the process last considered one.
  uint64_t spent_on_turns, spent_on_falls;
  // The collector writes the rest.
  uint64_t extra_cost;    // For the memory outside the heap, if that is unusually large.
  uint32_t is_affordable; // The last inspection is so long ago that the next needs no budget.
  uint32_t is_refused;    // Inspections keep failing.
};

// The result of the latest limit check; see resident/limit_schedule.h. The process increments
// `checks_asked`, and waits on `checks_done` as a futex.
struct mp_limit_notice {
  uint32_t checks_asked, checks_done;
  uint64_t coming; // For that check: the size of the block that the process has just allocated.
  uint64_t step;   // The growth after which the next check is due, or 0 if there is no limit.
  uint64_t room;   // What was left under the limit.
  uint64_t pressing_limit; // The limit, if the runtime must give memory up, and otherwise 0.
};

// The scopes of a process; see scope_layout.h. The sizes grow before the objects are linked.
struct mp_scope_list {
  mp_ref newest;
  uint64_t records_size, share_count; // What the profile's two chunks take.
  uint64_t run_flags;                 // Some of MEMPROF_RUN_FLAGS_OF_SCOPES.
};

// The watched blocks of `--idle`; see idle_layout.h.
struct mp_idle_list {
  // The most blocks to watch. The collector sets it before the hand-over, and may clear it later.
  uint32_t capacity;
  uint32_t is_refused; // The allocator does not allow watching.
  mp_ref flush_area;   // Not 0 once the process watches blocks.
  mp_ref newest_watch, newest_stack;
};

// The start of the ledger, from which everything else is reached.
struct mp_ledger_header {
  uint64_t mapped_size;
  // Set by the collector before the hand-over. If not 0, the tool is pid 1 in place of this
  // process, which must leave these signals without the runtime's handlers; see runtime/signals.h.
  uint64_t init_signals;
  mp_ref newest_segment;
  uint32_t live_scan_number;
  uint32_t has_live_scan; // The lifetimes and accesses of live blocks have been added.
  uint32_t is_written;    // The process has written its last profile itself.
  uint32_t is_exiting;    // The process is ending by an exit call, and so not by an unseen exec.
  mp_ref first_retainers;
  uint32_t retainer_count; // Valid only if `run` says that the leak scan is done.
  // A text without a terminator, and an array of memprof_allocating_call. Each size is stored last.
  mp_ref suppressions, allocating_calls;
  uint32_t suppressions_size, allocating_call_count;
  uint32_t raw_version;
  uint32_t dump_interval, keeps_dumps, allows_checkpoints;
  uint32_t has_histograms, is_child;
  struct memprof_run run; // See protocol/run_record.h for who writes which field.
  struct mp_requests requests __attribute__((aligned(MP_CACHE_LINE)));
  struct mp_inspection_requests inspections;
  struct mp_limit_notice limit_notice;
  struct mp_file_stamp last_file;
  struct mp_series series;
  char file_infix[NAME_MAX + 1]; // What log_exe_name adds to the prefix.

  // The heap's size when the process last stored `run.title` as it grew, or 0 if it never has. It
  // needs no ordering: a race leaves one of two titles that the process had at about that time.
  uint64_t heap_at_title;
  uint32_t thread_name_count, missing_count, command_size;
  mp_ref pools[MP_POOL_CAPACITY]; // Each pool's mp_heap_totals, or 0.
  struct memprof_thread ended_threads[MP_BUSIEST_THREADS];
  struct memprof_owed missing[MP_MISSING_CAPACITY];
  uint32_t pending_children[MP_PENDING_CHILD_CAPACITY]; // See protocol/pending_children.h.
  char command[MP_COMMAND_CAPACITY];
  // Name number N is at index N - 1.
  char thread_names[MP_THREAD_NAME_CAPACITY][MP_THREAD_NAME_SIZE];
  struct mp_resident resident;
  struct mp_heap_totals malloc;
  struct mp_own_mappings own_mappings;
  struct mp_scope_list scopes;
  struct mp_idle_list idle;
};

// Where the ledger is mapped in this process.
struct mp_ledger_view {
  struct mp_ledger_header *header;
  enum mp_counting counting;
  char *granules[MP_LEDGER_CAPACITY / MP_LEDGER_GRANULE];
};

// Returns the address of `ref`, which this process must have made itself.
MP_INLINE void *mp_ledger_at(const struct mp_ledger_view *view, mp_ref ref) {
  const size_t offset = (size_t)ref * sizeof(uint64_t);
  return MP_LOAD(view->granules[offset / MP_LEDGER_GRANULE]) + offset % MP_LEDGER_GRANULE;
}

// Returns the address of an untrusted `ref`, or NULL unless `size` bytes are mapped there.
static inline void *mp_ledger_check(const struct mp_ledger_view *view, mp_ref ref, size_t size) {
  const size_t offset = (size_t)ref * sizeof(uint64_t);
  return ref && offset < MP_LEDGER_CAPACITY &&
                 MP_ACQUIRE(view->granules[offset / MP_LEDGER_GRANULE]) &&
                 size <= MP_LEDGER_GRANULE - offset % MP_LEDGER_GRANULE
             ? mp_ledger_at(view, ref)
             : NULL;
}

// The size of a struct that ends in a tally, which is shorter if accesses are not counted.
#define MP_WITH_TALLY(type, view) (offsetof(type, tally) + mp_tally_size((view)->counting))
