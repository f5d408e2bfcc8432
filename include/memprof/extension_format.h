// What memprof-rt adds to a raw profile. docs/reference/file-format.md gives the meaning of every
// byte.
//
// Invariant: the extension follows the stack section and lies inside the header's total size,
//            where llvm-profdata ignores it. It is the magic, the version, and then chunks.
// Growth:    a reader skips a chunk whose tag it does not know and words at the end of a row that
//            it does not know, and takes missing words as zero. So tags and fields are only ever
//            appended, and the version changes only if that is not enough.
#ifndef MEMPROF_EXTENSION_FORMAT_H
#define MEMPROF_EXTENSION_FORMAT_H

#include <stdint.h>

#define MEMPROF_EXTENSION_MAGIC UINT64_C(0x74782d666f72706d) // "mprof-xt"
enum { MEMPROF_EXTENSION_VERSION = 1 };

// `size` bytes follow, and then zeros up to a multiple of 8.
struct memprof_chunk_header {
  uint64_t tag;
  uint64_t size;
};

// A table is the number of 64-bit words in a row, followed by the rows.
enum memprof_chunk_tag {
  MEMPROF_CHUNK_RUN = 1,          // Table of one memprof_run.
  MEMPROF_CHUNK_COMMAND = 2,      // The arguments, each ending in a zero byte.
  MEMPROF_CHUNK_PATHS = 3,        // A path for each segment entry, each ending in a zero byte.
  MEMPROF_CHUNK_CONTEXTS = 4,     // Table of memprof_context.
  MEMPROF_CHUNK_TIMELINE = 5,     // Table of memprof_moment, oldest first.
  MEMPROF_CHUNK_SEGMENTS = 6,     // Table of memprof_raw_segment, if the version has no build ids.
  MEMPROF_CHUNK_STAMPS = 7,       // Table of memprof_stamp, one for each segment entry.
  MEMPROF_CHUNK_THREAD_NAMES = 8, // Each ends in a zero byte. They are numbered from 1.
  MEMPROF_CHUNK_PARTS = 9,        // Table of memprof_part, MemInfoBlock fields, figures.
  MEMPROF_CHUNK_THREADS = 10,     // Table of memprof_thread: those that allocated most.
  MEMPROF_CHUNK_OWED = 11,        // Table of memprof_owed.
  MEMPROF_CHUNK_PICTURES = 12, // Table of memprof_picture: the highest, then others oldest first.
  MEMPROF_CHUNK_NAMED = 13,    // Table of memprof_named.
  MEMPROF_CHUNK_RESIDENT_STACKS = 14, // Table of memprof_resident_stack.
  MEMPROF_CHUNK_RESIDENT_FRAMES = 15, // Table of the frames of those, one stack after the other.
  MEMPROF_CHUNK_POOLS = 16,           // A whole profile for each pool, back to back.
  MEMPROF_CHUNK_POOL_NAME = 17,       // In such a profile. It ends in a zero byte.
  MEMPROF_CHUNK_HOLDERS = 18,         // Table of memprof_holder.
  MEMPROF_CHUNK_NAME_TEXTS = 19,      // Each ends in a zero byte. They are numbered from 1.
  MEMPROF_CHUNK_NAMES = 20,           // Table of memprof_name.
};

enum {
  MEMPROF_RUN_COUNTED_ACCESSES = 1 << 0,
  MEMPROF_RUN_UNFINISHED = 1 << 1,        // A snapshot of a process that went on, or may have.
  MEMPROF_RUN_REPLACED = 1 << 2,          // It ended in exec.
  MEMPROF_RUN_FOREIGN_ALLOCATOR = 1 << 3, // The program's malloc does not pass through the runtime.
  MEMPROF_RUN_BIASED_SAMPLES = 1 << 4,    // Only in a merge: a sampled input had no `sequence`.
  MEMPROF_RUN_COUNTED_THREADS = 1 << 5,   // `unjoined_threads` is known.
  MEMPROF_RUN_LIVES_MISSING = 1 << 6,     // Lifetimes and accesses leave out the live blocks.
  MEMPROF_RUN_RESIDENT_IN_DOUBT = 1 << 7, // `peak_resident_size` is from before the end.
  MEMPROF_RUN_DAMAGED = 1 << 8,           // The process has overwritten what was recorded.
  MEMPROF_RUN_ATTACHED = 1 << 9,          // Blocks from before the profiler came are unseen.
  MEMPROF_RUN_SPLIT_ACCESSES = 1 << 10,   // `reads`, `writes` and `touched_bytes` are known.
  MEMPROF_RUN_HISTOGRAMS_LEFT_OUT = 1 << 11, // Some were too large.
};

// Without access counts every block gets this lifetime access density, which the compiler takes
// for neither cold nor hot.
enum { MEMPROF_UNCOUNTED_LIFETIME_DENSITY = 100 };

enum memprof_end {
  MEMPROF_END_NONE,   // A snapshot, a merge or an older profile.
  MEMPROF_END_EXIT,   // With `exit_status`.
  MEMPROF_END_SIGNAL, // Of `fatal_signal`.
  MEMPROF_END_EXEC,
  MEMPROF_END_UNKNOWN, // By a signal or a raw exit; the kernel did not say. In a merge, of any.
};

// Whether the pointers among the live blocks were followed, or why not.
enum memprof_marking {
  MEMPROF_MARKING_OFF, // Also in an older profile.
  MEMPROF_MARKING_DONE,
  MEMPROF_MARKING_NO_OCCASION, // Neither an orderly end nor a requested dump.
  MEMPROF_MARKING_SAMPLED,
  MEMPROF_MARKING_NO_MEMORY,
  MEMPROF_MARKING_NO_ACCESS, // To /proc, or to system calls.
  MEMPROF_MARKING_UNSTOPPED, // Another thread could not be stopped.
  MEMPROF_MARKING_IN_REALLOC,
  MEMPROF_MARKING_TOO_VARIED,     // There are too many different ways to the blocks.
  MEMPROF_MARKING_UNKNOWN_LAYOUT, // A check of libc's or the kernel's data failed.
};

// Bits of `circumstances`.
enum {
  MEMPROF_PROCESS_FORKED = 1 << 0,           // This image began with a fork, and not with an exec.
  MEMPROF_PROCESS_ORPHANED = 1 << 1,         // It outlived its parent.
  MEMPROF_PROCESS_IN_CRASH_HANDLER = 1 << 2, // It exited from its handler for a crash signal.
  MEMPROF_PROCESS_TIMED_OUT = 1 << 3,        // `timeout` has signalled the tool that ran it.
};

// Whether the processes of a merge ran to their end. Those that were meant to die count as such.
enum memprof_completion {
  MEMPROF_COMPLETION_UNKNOWN, // Not a merge, or an older one.
  MEMPROF_COMPLETED,
  MEMPROF_CRASHED, // Or was ended by any other signal.
  MEMPROF_TIMED_OUT,
};

enum { MEMPROF_ALLOCATOR_NAME_SIZE = 48, MEMPROF_TITLE_SIZE = 128 };

// Times are milliseconds since the runtime started, and sizes are bytes.
struct memprof_run {
  uint64_t flags;
  uint64_t process_count;
  uint64_t process_id; // Zero after a merge.
  uint64_t duration;
  uint64_t peak_time;
  uint64_t peak_resident_size;
  uint64_t sample_interval; // Zero if every allocation was recorded.
  uint64_t depth_limit;
  uint64_t unrecorded_blocks;
  uint64_t unrecorded_bytes;
  uint64_t fatal_signal;
  uint64_t run_id;   // The option of that name; zero after a merge.
  uint64_t identity; // Random, for each image of each process; zero after a merge.
  uint64_t sequence; // Of two profiles with one identity, the higher holds all of the lower.
  uint64_t unjoined_threads; // They have ended, and nobody has joined them.
  uint64_t end;
  uint64_t exit_status;
  uint64_t misuses; // Reports of a pool that made no sense. Outside one: those with no pool.
  uint64_t marking, retention; // Each a memprof_marking. In a merge, of an input that lacks it.
  uint64_t resident_before;    // When the tool attached.
  char allocator[MEMPROF_ALLOCATOR_NAME_SIZE]; // Padded with zeros. Empty if it is unknown.
  // The monotonic clock at time 0, and the date at which that clock was 0. Both are 0 if unknown.
  uint64_t clock_at_start, clock_date;
  char title[MEMPROF_TITLE_SIZE]; // Its first argument as it was last seen, padded with zeros.
  uint64_t parent_id;             // When the image began. Zero if it is unknown, and after a merge.
  uint64_t circumstances;
  // Only a merge has these three.
  uint64_t completion;
  uint64_t run_count;     // Zero if it is unknown.
  uint64_t repeated_runs; // Those that have the same command as another.
};

// What a name was taken from. A higher one is better.
enum memprof_name_source {
  MEMPROF_NAMED_BY_EXPORTS = 1,
  MEMPROF_NAMED_BY_SYMBOLS,
  MEMPROF_NAMED_BY_SOME_DWARF,
  MEMPROF_NAMED_BY_DWARF,
};

// One call of a frame, or one global. A frame's calls follow each other, innermost first.
struct memprof_name {
  uint64_t segment; // The index of an entry of its module.
  uint64_t address; // In the module's file.
  uint64_t span;    // Of a global, plus 1. For a call it is 0.
  uint64_t source;
  uint64_t symbol, file; // Texts, or 0.
  uint64_t line, function_line;
};

// What stands in for a missing build id. Both are zero where there is one.
struct memprof_stamp {
  uint64_t load_date;   // Nanoseconds since 1970. A file that changed later is not the module's.
  uint64_t fingerprint; // Tells the files apart that a path has named.
};

enum {
  MEMPROF_STACK_TOO_DEEP = 1 << 0, // Cut at the depth limit.
  MEMPROF_STACK_BROKEN = 1 << 1,   // Cut at a frame with no usable unwind rule.
  MEMPROF_STACK_TOO_MANY = 1 << 2, // Cut because there was no room for more stacks.
  MEMPROF_STACK_CUT = MEMPROF_STACK_TOO_DEEP | MEMPROF_STACK_BROKEN | MEMPROF_STACK_TOO_MANY,
  MEMPROF_MAKER_SHIFT = 3, // The three bits from here hold a memprof_maker.
};

// What a stack called. Only the linked runtime tells malloc from a plain operator new.
enum memprof_maker {
  MEMPROF_MAKER_UNKNOWN,
  MEMPROF_MADE_BY_MALLOC,
  MEMPROF_MADE_BY_NEW,
  MEMPROF_HINTED_COLD,      // Below 128.
  MEMPROF_HINTED_NOT_COLD,  // 128 to 221.
  MEMPROF_HINTED_AMBIGUOUS, // 222.
  MEMPROF_HINTED_HOT,       // Above 222.
  MEMPROF_MAKER_COUNT = 8,
};

// The figures of one stack that a MemInfoBlock lacks, in file order: FIGURE(name, merge rule).
#define MEMPROF_CONTEXT_FIGURES(FIGURE)                                                            \
  FIGURE(live_bytes, SUM)                                                                          \
  FIGURE(live_blocks, SUM)                                                                         \
  FIGURE(peak_bytes, SUM)                                                                          \
  FIGURE(peak_blocks, SUM)                                                                         \
  FIGURE(temporary_blocks, SUM)                                                                    \
  FIGURE(regrown_blocks, SUM)        /* Made by a realloc that grew an older block. */             \
  FIGURE(regrown_bytes, SUM)         /* The sizes of those older blocks. */                        \
  FIGURE(most_live_blocks, MAX)      /* In one process. Only a merge has this and the next. */     \
  FIGURE(most_unjoined_threads, MAX) /* In a process where the stack has live blocks. */           \
  FIGURE(thread_name, MAX)           /* 0 if it is unknown, or the stack has parts. */             \
  FIGURE(reads, SUM)                                                                               \
  FIGURE(writes, SUM)                                                                              \
  FIGURE(touched_bytes, SUM)                                                                       \
  FIGURE(saturated_blocks, SUM) /* Their accesses are too low, since a counter was full. */        \
  MEMPROF_OWN_PEAK_FIGURES(FIGURE)

// The most bytes that a stack had live at once, and when. Times are ticks of a logical clock that
// counts one thread's allocations. They are known only if that thread alone allocated and freed.
#define MEMPROF_OWN_PEAK_FIGURES(FIGURE)                                                           \
  FIGURE(own_peak_upper, OWN_PEAK) /* Zero in an older profile. */                                 \
  FIGURE(own_peak_lower, OWN_PEAK)                                                                 \
  FIGURE(clock, OWN_PEAK) /* Tells the clocks of a profile apart. Zero if there are no times. */   \
  FIGURE(first_tick, OWN_PEAK)                                                                     \
  FIGURE(own_peak_first_tick, OWN_PEAK)                                                            \
  FIGURE(own_peak_last_tick, OWN_PEAK)                                                             \
  FIGURE(last_tick, OWN_PEAK) /* After this one, it held `live_bytes`. */

struct memprof_context {
  uint64_t stack_id;
  uint64_t flags;
  uint64_t alloc_count; // A MemInfoBlock has too few bits for these three.
  uint64_t min_size;
  uint64_t max_size;
#define MEMPROF_FIGURE(name, rule) uint64_t name;
  MEMPROF_CONTEXT_FIGURES(MEMPROF_FIGURE)
#undef MEMPROF_FIGURE
};

// The name for threads whose own there was no room for, or no way to learn.
#define MEMPROF_OTHER_THREADS "[other threads]"

// What the threads of one name allocated, of a stack that those of several names did.
struct memprof_part {
  uint64_t id; // For the timeline. It is no other stack's.
  uint64_t stack_id;
  uint64_t thread_name;
};

struct memprof_thread {
  uint64_t id;
  uint64_t name;
  uint64_t allocations;
  uint64_t bytes;
};

// A process that has begun, and had not written its last profile.
struct memprof_owed {
  uint64_t identity;   // Zero if it is unknown.
  uint64_t process_id; // Zero too for all that a killed `memprof run` was holding.
};

enum { MEMPROF_MOMENT_STACKS = 24 };

struct memprof_share {
  uint64_t stack_id; // Or that of a part.
  uint64_t bytes;    // Zero in an unused place.
};

struct memprof_moment {
  uint64_t time;
  uint64_t heap_size;
  uint64_t resident_size;
  struct memprof_share largest[MEMPROF_MOMENT_STACKS]; // Largest first.
};

// The parts of a process's resident memory, in file order: PART(constant, name).
#define MEMPROF_RESIDENT_PARTS(PART)                                                               \
  PART(HEAP, heap)                                                                                 \
  PART(ALLOCATOR, allocator)                                                                       \
  PART(MAPPINGS, mappings)                                                                         \
  PART(FILES, files)                                                                               \
  PART(STACKS, stacks)                                                                             \
  PART(STATIC, static)                                                                             \
  PART(OTHER, other)

enum memprof_resident_part {
#define MEMPROF_PART(constant, name) MEMPROF_IN_##constant,
  MEMPROF_RESIDENT_PARTS(MEMPROF_PART)
#undef MEMPROF_PART
      MEMPROF_IN_PROFILER // It follows those that make the total.
};

enum {
  MEMPROF_PICTURE_TOO_LOW = 1 << 0,       // The resident size was or may have been much higher.
  MEMPROF_PICTURE_OUR_ALLOCATOR = 1 << 1, // The linked runtime's.
  MEMPROF_PICTURE_NO_ROUNDING = 1 << 2,   // The allocator does not tell it.
};

// The resident memory at one time.
struct memprof_picture {
  uint64_t time;
  uint64_t flags;
  uint64_t parts[MEMPROF_IN_PROFILER + 1];
  uint64_t live;         // What the live blocks asked for, resident or not.
  uint64_t rounding;     // What size classes add to that.
  uint64_t shared;       // Of the total, what other processes had resident too.
  uint64_t proportional; // The total, with each page divided among those that share it.
  uint64_t ceiling;      // In the highest: the total by the kernel's own peak, if that is more.
};

// A file or a named mapping, in the highest picture. Here and below, a name is padded with zeros.
struct memprof_named {
  uint64_t part;
  uint64_t bytes;
  char name[256];
};

// FIGURE(name); all add up.
#define MEMPROF_RESIDENT_FIGURES(FIGURE)                                                           \
  FIGURE(mapped) /* In the highest picture. */                                                     \
  FIGURE(pinned) /* Free memory of the allocator that lies below its live blocks. */               \
  FIGURE(pinning_blocks)                                                                           \
  FIGURE(pinning_bytes)

struct memprof_resident_figures {
#define MEMPROF_FIGURE(name) uint64_t name;
  MEMPROF_RESIDENT_FIGURES(MEMPROF_FIGURE)
#undef MEMPROF_FIGURE
};

// It is kept apart from the stacks of MemInfoBlocks, which are all that the compiler sees.
struct memprof_resident_stack {
  uint64_t depth;
  uint64_t flags; // As in memprof_context, like the next.
  uint64_t thread_name;
  char name[80]; // Of its mappings. Of several, their common start and *.
  struct memprof_resident_figures figures;
};

enum memprof_holder_kind {
  MEMPROF_HOLDER_DROPPED,   // Lost blocks that no other lost block leads to, and one of each such
                            // ring.
  MEMPROF_HOLDER_LOST_WITH, // Those lost with the parent's.
  MEMPROF_HOLDER_BLOCKS,    // Reachable blocks. Every way to them passes each ancestor's stack.
  MEMPROF_HOLDER_SHARED,    // The same, where most are reached by several ways.
  // The rest are roots.
  MEMPROF_HOLDER_GLOBAL,
  MEMPROF_HOLDER_THREAD_LOCAL,
  MEMPROF_HOLDER_THREAD, // Its stack and registers.
  MEMPROF_HOLDER_MAPPING,
  MEMPROF_HOLDER_EXCUSED, // By LeakSanitizer's functions.
  MEMPROF_HOLDER_OTHER,
};

// Live blocks of one stack that are lost or held in one way, or a root. They form a forest.
struct memprof_holder {
  uint64_t kind;
  uint64_t parent; // An earlier row, from 1, or 0.
  // Of blocks, the id of a stack or part. Of a thread, its name. Of a mapping, the frame that made
  // it, and of a global, any frame of its module.
  uint64_t subject;
  // Of blocks, 0, or how many inner frames of that stack stand for all that begin so. Of a global,
  // its address in the module's file.
  uint64_t detail;
  uint64_t bytes; // Of a global, from its first pointer to the end of its last.
  uint64_t blocks;
};

// Where modules were loaded at the same address one after the other, these bits of a frame and of
// its segment entry tell them apart. The highest tag marks code that is in no module.
enum { MEMPROF_MODULE_TAG_SHIFT = 48, MEMPROF_MODULE_TAG_MAX = 0x7fff };

#endif
