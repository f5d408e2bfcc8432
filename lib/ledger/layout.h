// The ledger: all that the recorder knows, laid out so that another process can read it.
//
// Things refer to each other by their offset. It is no file format: the tool and the runtime that
// share a ledger are of one build.
//
// Invariant: every store leaves it readable, since the process may be killed after any. Nothing in
//            it moves, and nothing lies across the edge of a granule.
// Ordering:  a thing is filled, then linked with a releasing store or exchange that readers
// acquire.
#pragma once

#include "format/raw_writer.h"
#include "ledger/tally.h"
#include "os/placement.h"

typedef uint32_t mp_ref; // An offset in words. 0 is none.

#define MP_LEDGER_CAPACITY ((size_t)4 << 30)
#define MP_LEDGER_GRANULE (256 * MP_KIB) // The unit in which it is mapped.
#define MP_COMMAND_CAPACITY (16 * MP_KIB)

enum {
  MP_LEDGER_VERSION = 1,
  MP_TIMELINE_CAPACITY = 256,
  MP_THREAD_NAME_CAPACITY = 256,
  MP_THREAD_NAME_SIZE = 16,
  MP_OTHER_THREADS = 1, // The name for all that there is no room for.
  MP_BUSIEST_THREADS = 8,
  MP_MISSING_CAPACITY = 64,
  MP_PENDING_CHILD_CAPACITY = 2048,
  MP_POOL_CAPACITY = 64,
  MP_POOL_NAME_SIZE = 64,
  MP_RSS_SAMPLE_CAPACITY = 64,
  MP_NAMED_CAPACITY = 16, // Of files, and again of mappings.
  MP_PIN_CAPACITY = 32,
  MP_PIECE_RETAINERS = 85,
  MP_CHUNK_FRAMES = 5,
  MP_PIECE_BUCKETS = 32,
  MP_BUCKET_LIMIT = 1 << 24, // Histograms cover the first 128 MiB of a block.
};

// Frames, runs and rows are found by their hash, in binary trees that begin with this.
struct mp_branching {
  mp_ref children[2];
};

struct mp_frame {
  struct mp_branching branching;
  uint64_t frame;
};

// Some frames in a row, innermost first, which all stacks with the same outer part share.
struct mp_stack_chunk {
  struct mp_branching branching;
  mp_ref outer;
  mp_ref frames[MP_CHUNK_FRAMES];
};

// One for each stack and thread name. Its innermost frames, which are seldom shared, lie right
// before it, and are as many as mp_inner_depth() says.
struct mp_stack_entry {
  struct mp_branching branching;
  uint64_t hash;
  mp_ref owner; // The sheet of the one thread that writes `tally`. Others are its guests.
  mp_ref extras;
  mp_ref older;
  uint32_t number;       // From 1, in the order of `older`.
  uint32_t first_number; // Of the stack's row for the first name.
  mp_ref outer;          // A run.
  uint16_t thread_name;
  uint8_t depth;
  uint8_t flags;
  struct mp_tally tally;
};

static inline size_t mp_inner_depth(size_t depth) {
  enum { LEAST = 3 };
  return depth < LEAST ? depth : LEAST + (depth - LEAST) % MP_CHUNK_FRAMES;
}

// A tally besides the row's own.
struct mp_shard {
  mp_ref next;
  mp_ref previous; // A hint.
  mp_ref entry;    // Set while it is on that row's list.
  mp_ref absorbed; // In a row's `departed`: a guest that is in here, and may still be on the list.
  struct mp_tally tally;
};

struct mp_histogram_piece {
  mp_ref next; // With a higher `first`. Pieces of zeros are left out.
  uint32_t first;
  uint64_t counts[MP_PIECE_BUCKETS];
};

struct mp_histogram {
  mp_ref pieces;
  uint32_t size;
};

// What only some rows need.
struct mp_extras {
  mp_ref shards;    // Any thread adds to the front. Only the holder of `is_locked` takes one out.
  mp_ref departed;  // The sum of those taken out. It is replaced, never changed.
  uint32_t version; // Raised whenever a reader may have seen part of a departure.
  uint32_t is_locked;
  struct mp_histogram histogram;
  // The lives of the live blocks, if `live_scan_number` is the header's.
  uint32_t live_scan_number;
  mp_ref live_scan; // A guest, on no list.
  struct mp_histogram live_scan_histogram;
};

// One for each thread state.
struct mp_thread_totals {
  int64_t net;      // Bytes allocated less bytes freed.
  int64_t reserved; // See level.h.
  uint64_t allocated_at;
  int64_t rounding;             // What size classes add to `net`.
  struct memprof_thread thread; // Of the thread that has the state now.
  int64_t inherited_freed;      // Bytes of blocks from before a fork.
  mp_ref older;
} __attribute__((aligned(MP_CACHE_LINE)));

struct mp_peak_tracker {
  int64_t reserved; // The sum over the sheets.
  int64_t peak;
  int64_t threshold; // What counts as a new peak.
  uint64_t peak_time;
} __attribute__((aligned(MP_CACHE_LINE)));

// The totals of one heap: malloc's, or a pool's. Heaps nest, so they are never summed.
struct mp_heap_totals {
  struct mp_peak_tracker peak_tracker;
  mp_ref newest_entry, newest_thread_totals;
  uint32_t further_entries; // Those for a stack's further thread names.
  uint32_t moment_count;
  uint64_t unrecorded_blocks, unrecorded_bytes, misuses;
  char name[MP_POOL_NAME_SIZE];
  struct memprof_moment moments[MP_TIMELINE_CAPACITY]; // A share names a row by its number.
};

// A range of addresses whose use is known. Only a large block may lie inside another.
struct mp_extent {
  struct mp_range range; // Its size is 0 while it is unused or being changed.
  uint32_t part;         // A memprof_resident_part.
  mp_ref mapper;
  mp_ref older;
};

// A stack that has mapped memory, under one name.
struct mp_mapper {
  mp_ref entry;
  mp_ref older;
  uint32_t is_named;          // By the program. Otherwise a picture gives the name.
  uint32_t rss_sample_number; // The rest holds if this is that of the highest.
  uint64_t bytes;
  char name[sizeof((struct memprof_resident_stack *)0)->name];
};

struct mp_pin {
  mp_ref entry;
  struct memprof_resident_figures figures;
};

struct mp_resident {
  mp_ref newest_extent, newest_mapper;
  uint32_t extent_count, has_mapped;
  uint64_t flags;                              // Those that every picture gets.
  int64_t inherited_bytes, inherited_rounding; // Of the parent's heap at the fork.

  // Written by whoever takes pictures: the tool while it is there, and otherwise the process.
  uint32_t rss_sample_number; // Raised for each new highest.
  uint32_t is_timed;          // The process did not wait for the highest.
  uint32_t rss_sample_count;
  uint64_t most_profiler;
  struct memprof_picture highest, last, rss_samples[MP_RSS_SAMPLE_CAPACITY];
  struct memprof_named named[2 * MP_NAMED_CAPACITY];

  uint64_t pinned_slack; // The allocator's free memory when the pins were found.
  struct mp_pin pins[MP_PIN_CAPACITY];
};

// Each marking fills the same pieces again.
struct mp_retainer_piece {
  mp_ref next;
  struct memprof_holder retainers[MP_PIECE_RETAINERS];
};

struct mp_listed_segment {
  mp_ref older;
  uint32_t path_size; // It follows, with its terminator.
  struct memprof_raw_segment raw;
  uint64_t file_offset;
  struct memprof_stamp stamp;
};

// How a process and its holder talk; see holding.h. Each counter is a futex.
struct mp_requests {
  uint32_t asked, gathered, served;
  uint32_t abandoned; // The last request that the process has stopped waiting for.
  uint32_t wants_file;
  int32_t error;
  uint32_t polls_asked, polls_taken, trigger;
  uint32_t is_busy; // The tool is writing a profile, and takes no looks.
  uint32_t filters; // The most seccomp filters that a thread had at a dump's look, plus 1.
};

struct mp_ledger_header {
  uint64_t mapped_size;
  mp_ref newest_segment;
  uint32_t live_scan_number;
  uint32_t has_live_scan; // The lives of live blocks are in.
  uint32_t is_written;    // The process has written its last profile itself.
  uint32_t is_exiting;    // It is making a raw exit call, and so has not made a raw exec.
  mp_ref first_retainers;
  uint32_t retainer_count; // They hold as far as `run` says so.
  uint32_t raw_version;
  uint32_t dump_interval, keeps_dumps;
  uint32_t has_histograms, is_child;
  struct memprof_run run; // But for the peak's time. Whoever takes a snapshot raises `sequence`.
  struct mp_requests requests __attribute__((aligned(MP_CACHE_LINE)));
  struct mp_file_stamp last_file;
  struct mp_series series;
  char file_infix[NAME_MAX + 1]; // What log_exe_name adds to the prefix.

  uint32_t thread_name_count, missing_count, command_size;
  mp_ref pools[MP_POOL_CAPACITY]; // Books, or 0.
  struct memprof_thread ended_threads[MP_BUSIEST_THREADS];
  struct memprof_owed missing[MP_MISSING_CAPACITY];
  uint32_t pending_children[MP_PENDING_CHILD_CAPACITY]; // Ids of children. Each is put and taken by
                                                        // exchange.
  char command[MP_COMMAND_CAPACITY];
  char thread_names[MP_THREAD_NAME_CAPACITY][MP_THREAD_NAME_SIZE]; // Name 1 is the first.
  struct mp_resident resident;
  struct mp_heap_totals malloc;
};

// Where the ledger is mapped in this process.
struct mp_ledger_view {
  struct mp_ledger_header *header;
  enum mp_counting counting;
  char *granules[MP_LEDGER_CAPACITY / MP_LEDGER_GRANULE];
};

// For a reference that this process made.
MP_INLINE void *mp_ledger_at(const struct mp_ledger_view *view, mp_ref ref) {
  const size_t offset = (size_t)ref * sizeof(uint64_t);
  return MP_LOAD(view->granules[offset / MP_LEDGER_GRANULE]) + offset % MP_LEDGER_GRANULE;
}

// For any other. NULL unless there are `size` bytes there.
static inline void *mp_ledger_check(const struct mp_ledger_view *view, mp_ref ref, size_t size) {
  const size_t offset = (size_t)ref * sizeof(uint64_t);
  return ref && offset < MP_LEDGER_CAPACITY &&
                 MP_ACQUIRE(view->granules[offset / MP_LEDGER_GRANULE]) &&
                 size <= MP_LEDGER_GRANULE - offset % MP_LEDGER_GRANULE
             ? mp_ledger_at(view, ref)
             : NULL;
}

#define MP_WITH_TALLY(type, view) (offsetof(type, tally) + mp_tally_size((view)->counting))
