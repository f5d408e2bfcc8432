// The extension: the data that memprof-rt adds to LLVM's raw profile. docs/reference/file-format.md
// gives the meaning of every byte, and docs/reference/glossary.md defines the terms.
//
// Some public names differ from the glossary's terms:
// - "picture" stands for RSS sample, a breakdown of resident memory at one time.
// - "holder" stands for retainer, which keeps blocks reachable.
// - "marking" stands for leak scan.
// - "owed" stands for missing process, one whose final profile was not written.
// - "moment" stands for a point of the timeline.
// - "context" stands for an allocation stack.
// - "run" stands for what is known of the profiled process, or of a merge of processes.
//
// Invariant: the extension follows the stack section and lies inside the header's total size,
//            where llvm-profdata ignores it. It is the magic, the version, and then chunks.
// Growth:    a reader skips chunks with unknown tags and unknown words at the end of a row, and
//            takes missing words as zero. So tags and fields are only ever appended, and the
//            version changes only if appending is not enough.
#ifndef MEMPROF_EXTENSION_FORMAT_H
#define MEMPROF_EXTENSION_FORMAT_H

#include <stdint.h>

#define MEMPROF_EXTENSION_MAGIC UINT64_C(0x74782d666f72706d) // "mprof-xt"
enum {
  MEMPROF_EXTENSION_VERSION = 1,
  // The same layout, for a profile with an inspection. A reader that skipped the inspection's
  // chunks would take the heap for empty, so it must refuse the profile.
  MEMPROF_EXTENSION_VERSION_INSPECTED = 2,
};

// Begins a chunk. `size` bytes follow, and then zeros up to a multiple of 8.
struct memprof_chunk_header {
  uint64_t tag;
  uint64_t size;
};

// The kinds of chunk. A table is one word that gives the row length in 64-bit words, and then the
// rows.
enum memprof_chunk_tag {
  MEMPROF_CHUNK_RUN = 1,          // Table of one memprof_run.
  MEMPROF_CHUNK_COMMAND = 2,      // The arguments, each ending in a zero byte.
  MEMPROF_CHUNK_PATHS = 3,        // A path for each segment entry, each ending in a zero byte.
  MEMPROF_CHUNK_CONTEXTS = 4,     // Table of memprof_context.
  MEMPROF_CHUNK_TIMELINE = 5,     // Table of memprof_moment, oldest first.
  MEMPROF_CHUNK_SEGMENTS = 6,     // Table of memprof_raw_segment, if the version has no build ids.
  MEMPROF_CHUNK_STAMPS = 7,       // Table of memprof_stamp, one for each segment entry.
  MEMPROF_CHUNK_THREAD_NAMES = 8, // Zero-terminated names, numbered from 1.
  MEMPROF_CHUNK_PARTS = 9,        // Table of memprof_part, MemInfoBlock fields, figures.
  MEMPROF_CHUNK_THREADS = 10,     // Table of memprof_thread: the threads that allocated most.
  MEMPROF_CHUNK_OWED = 11,        // Table of memprof_owed: the missing processes.
  // Table of memprof_picture: the highest RSS sample, and then other samples, oldest first.
  MEMPROF_CHUNK_PICTURES = 12,
  MEMPROF_CHUNK_NAMED = 13,            // Table of memprof_named.
  MEMPROF_CHUNK_RESIDENT_STACKS = 14,  // Table of memprof_resident_stack.
  MEMPROF_CHUNK_RESIDENT_FRAMES = 15,  // Table of the frames of those stacks, stack by stack.
  MEMPROF_CHUNK_POOLS = 16,            // A whole profile for each pool, back to back.
  MEMPROF_CHUNK_POOL_NAME = 17,        // Only in a pool's profile: its zero-terminated name.
  MEMPROF_CHUNK_HOLDERS = 18,          // Table of memprof_holder: the retainers.
  MEMPROF_CHUNK_NAME_TEXTS = 19,       // Zero-terminated texts, numbered from 1.
  MEMPROF_CHUNK_NAMES = 20,            // Table of memprof_name.
  MEMPROF_CHUNK_INSPECTION = 24,       // Table of one memprof_inspection.
  MEMPROF_CHUNK_TYPE_TABLE = 25,       // The types of the labels; see type_format.h.
  MEMPROF_CHUNK_LABELS = 26,           // Table of memprof_label.
  MEMPROF_CHUNK_BINS = 27,             // Table of memprof_bin.
  MEMPROF_CHUNK_FREE_MEMORY = 29,      // Table of memprof_free_memory.
  MEMPROF_CHUNK_GENERATED_NAMES = 31,  // Zero-terminated names from a perf map.
  MEMPROF_CHUNK_GENERATED_FRAMES = 32, // Table of memprof_generated_frame, by rising address.
  MEMPROF_CHUNK_SIZES = 33,            // Table of memprof_size_count.
  MEMPROF_CHUNK_FRAME_TYPE_TABLE = 34, // The types of the next chunk; see type_format.h.
  MEMPROF_CHUNK_FRAME_TYPES = 35,      // Table of memprof_frame_type.
  MEMPROF_CHUNK_FIELD_NAMES = 38,      // Zero-terminated names, numbered from 1.
  MEMPROF_CHUNK_HOLDER_FIELDS = 39,    // Table of one such number for each retainer not lost.
  MEMPROF_CHUNK_KEPT_INSPECTION = 40,  // Table of one memprof_kept_inspection.
  MEMPROF_CHUNK_WASTE_TEXTS = 41,      // Zero-terminated texts, numbered from 1.
  MEMPROF_CHUNK_WASTE = 42,            // Table of memprof_waste.
  MEMPROF_CHUNK_SCOPES = 44,           // For each scope, a memprof_scope_record and its name.
  MEMPROF_CHUNK_SCOPE_SHARES = 45,     // Table of memprof_scope_share.
  // Zero-terminated texts of suppressions, numbered from 0. See `detail` in memprof_holder.
  MEMPROF_CHUNK_SUPPRESSIONS = 46,
  MEMPROF_CHUNK_ALLOCATING_CALLS = 47, // Table of memprof_allocating_call.
};

// Bits of memprof_run.flags.
enum {
  MEMPROF_RUN_COUNTED_ACCESSES = 1 << 0,
  MEMPROF_RUN_UNFINISHED = 1 << 1,        // A snapshot of a process that may have kept running.
  MEMPROF_RUN_REPLACED = 1 << 2,          // The process called exec.
  MEMPROF_RUN_FOREIGN_ALLOCATOR = 1 << 3, // The program's malloc does not pass through the runtime.
  MEMPROF_RUN_BIASED_SAMPLES = 1 << 4,    // Only in a merge: a sampled input had no `sequence`.
  MEMPROF_RUN_COUNTED_THREADS = 1 << 5,   // `unjoined_threads` is known.
  MEMPROF_RUN_LIVES_MISSING = 1 << 6,     // Lifetimes and accesses leave out the live blocks.
  MEMPROF_RUN_RESIDENT_IN_DOUBT = 1 << 7, // `peak_resident_size` was read before the end.
  MEMPROF_RUN_DAMAGED = 1 << 8,           // The process overwrote the recorded data.
  MEMPROF_RUN_ATTACHED = 1 << 9,          // Blocks allocated before attaching are not recorded.
  MEMPROF_RUN_SPLIT_ACCESSES = 1 << 10,   // `reads`, `writes` and `touched_bytes` are known.
  MEMPROF_RUN_HISTOGRAMS_LEFT_OUT = 1 << 11, // Some histograms were too large to write.
  MEMPROF_RUN_CHILDREN_LEFT_OUT = 1 << 16,   // It had children, and was told not to follow them.
  MEMPROF_RUN_PAUSED = 1 << 20, // Blocks were allocated during a pause, and are in no figure.
  // A scope's begin or end was unbalanced or past a limit, so any scope may lack blocks.
  MEMPROF_RUN_SCOPES_INEXACT = 1 << 21,
  MEMPROF_RUN_SCOPE_PEAKS_UNKNOWN = 1 << 22, // A block could not be counted in a scope's peak.
  MEMPROF_RUN_FLAGS_OF_SCOPES =
      MEMPROF_RUN_PAUSED | MEMPROF_RUN_SCOPES_INEXACT | MEMPROF_RUN_SCOPE_PEAKS_UNKNOWN,
};

// Without access counts, every block gets this lifetime access density. The compiler treats the
// value as neither cold nor hot.
enum { MEMPROF_UNCOUNTED_LIFETIME_DENSITY = 100 };

// How the process ended.
enum memprof_end {
  MEMPROF_END_NONE,   // A snapshot, a merge or an older profile.
  MEMPROF_END_EXIT,   // `exit_status` has the status.
  MEMPROF_END_SIGNAL, // `fatal_signal` has the signal.
  MEMPROF_END_EXEC,
  // By a signal or a raw exit system call, and the kernel did not say which. A merge has this value
  // if any input has.
  MEMPROF_END_UNKNOWN,
};

// The outcome of the leak scan ("marking"), which follows pointers among the live blocks: that it
// was done, or why it was not.
enum memprof_marking {
  MEMPROF_MARKING_OFF, // Not requested, or an older profile.
  MEMPROF_MARKING_DONE,
  MEMPROF_MARKING_NO_OCCASION, // The profile is from neither a normal exit nor a requested dump.
  MEMPROF_MARKING_SAMPLED,     // Only a sample of the blocks was recorded.
  MEMPROF_MARKING_NO_MEMORY,
  MEMPROF_MARKING_NO_ACCESS,      // /proc or a needed system call was unavailable.
  MEMPROF_MARKING_UNSTOPPED,      // Another thread could not be stopped.
  MEMPROF_MARKING_IN_REALLOC,     // A thread was in the middle of a realloc.
  MEMPROF_MARKING_TOO_VARIED,     // There are too many different retention paths.
  MEMPROF_MARKING_UNKNOWN_LAYOUT, // A check of libc's or the kernel's data failed.
  MEMPROF_MARKING_TRACER_DIED,    // The process that held the threads crashed or was killed.
};

// Bits of memprof_run.circumstances: how the process began and ended.
enum {
  MEMPROF_PROCESS_FORKED = 1 << 0,           // This program image began with fork, not exec.
  MEMPROF_PROCESS_ORPHANED = 1 << 1,         // The process outlived its parent.
  MEMPROF_PROCESS_IN_CRASH_HANDLER = 1 << 2, // It exited from its handler for a crash signal.
  MEMPROF_PROCESS_TIMED_OUT = 1 << 3,        // The `timeout` command signalled `memprof run`.
  MEMPROF_PROCESS_IN_DEATH_TEST = 1 << 8,    // googletest was capturing its stderr when it began.
};

// Whether the processes of a merge ran to their end. A process that was expected to die counts as
// completed.
enum memprof_completion {
  MEMPROF_COMPLETION_UNKNOWN, // Not a merge, or an older one.
  MEMPROF_COMPLETED,
  MEMPROF_CRASHED, // Ended by a signal, whether or not a crash signal.
  MEMPROF_TIMED_OUT,
};

// Bits of memprof_run.memory_flags.
enum {
  MEMPROF_MEMORY_THROTTLE = 1 << 0,   // `memory_limit` is memory.high, which slows and never kills.
  MEMPROF_MEMORY_SWITCHED = 1 << 1,   // The runtime switched to sampling to stay under the limit.
  MEMPROF_MEMORY_OOM_KILLED = 1 << 2, // The kernel killed the process for lack of memory.
};

enum { MEMPROF_ALLOCATOR_NAME_SIZE = 48, MEMPROF_TITLE_SIZE = 128 };

// Facts about the profiled process, or about all processes of a merge. Times are milliseconds since
// the runtime started, and sizes are bytes.
struct memprof_run {
  uint64_t flags;
  uint64_t process_count;
  uint64_t process_id; // Zero after a merge.
  uint64_t duration;
  uint64_t peak_time;
  uint64_t peak_resident_size;
  uint64_t sample_interval; // Zero if every allocation was recorded.
  uint64_t depth_limit;
  uint64_t unrecorded_blocks; // Those that the runtime had no memory to record.
  uint64_t unrecorded_bytes;
  uint64_t fatal_signal;
  uint64_t run_id;   // The value of the `run_id` option. Zero after a merge.
  uint64_t identity; // Random, and new after each fork or exec. Zero after a merge.
  uint64_t sequence; // Orders profiles of one identity. A later one includes the earlier ones.
  uint64_t unjoined_threads; // Threads that have ended and were never joined.
  uint64_t end;              // A memprof_end.
  uint64_t exit_status;
  // Invalid calls of <memprof/pool.h>. The main profile counts those that belong to no pool.
  uint64_t misuses;
  // Each is a memprof_marking: the outcome of the search for leaks, and of the search for
  // retainers. A merge has the value of an input that lacks the result.
  uint64_t marking, retention;
  uint64_t resident_before;                    // The resident size when the tool attached.
  char allocator[MEMPROF_ALLOCATOR_NAME_SIZE]; // Padded with zeros. Empty if it is unknown.
  // The monotonic clock at time 0, and the date at which that clock read 0. Zeros if unknown.
  uint64_t clock_at_start, clock_date;
  char title[MEMPROF_TITLE_SIZE]; // The first argument as last seen, padded with zeros.
  uint64_t parent_id;     // At the start of the program image. Zero if unknown, and after a merge.
  uint64_t circumstances; // MEMPROF_PROCESS_* bits.
  // Only a merge has the next three fields.
  uint64_t completion;    // A memprof_completion.
  uint64_t run_count;     // Zero if it is unknown.
  uint64_t repeated_runs; // Runs that have the same command as another run.
  // The memory limit of the process's control groups, or 0 if none is known. The next three are
  // from the time when the most was seen in use under it. A merge has the input with least room.
  uint64_t memory_limit, memory_used;
  uint64_t runtime_memory; // Zero if it is unknown.
  uint64_t tool_memory;    // Zero unless the tool is under the same limit.
  uint64_t memory_flags;   // MEMPROF_MEMORY_* bits.
};

// Where a symbol's name came from. A higher value is more informative.
enum memprof_name_source {
  MEMPROF_NAMED_BY_EXPORTS = 1,
  MEMPROF_NAMED_BY_SYMBOLS,
  MEMPROF_NAMED_BY_SOME_DWARF,
  MEMPROF_NAMED_BY_DWARF,
};

// A stored symbol: one function call at a frame's address, or one global variable. A frame with
// inlined calls has consecutive rows, innermost first.
struct memprof_name {
  uint64_t segment;      // The index of a segment entry of the module.
  uint64_t address;      // In the module's file.
  uint64_t span;         // For a global, the bytes that it spans, plus 1. For a call, 0.
  uint64_t source;       // A memprof_name_source.
  uint64_t symbol, file; // Numbers in MEMPROF_CHUNK_NAME_TEXTS, or 0.
  uint64_t line, function_line;
};

// The name of a frame in generated code, which is in no module. It holds for the pools too.
struct memprof_generated_frame {
  uint64_t address; // Without a module tag.
  uint64_t name;    // An offset in MEMPROF_CHUNK_GENERATED_NAMES.
};

// The bins of a size histogram. Bin 0 has blocks of up to 8 bytes. Each further bin ends at twice
// the size of the one before, except that the last has no end.
enum { MEMPROF_SIZE_BINS = 24 };

// How many of a stack's or part's allocations were in one bin. One whose sizes all lie in the same
// bin has no rows.
struct memprof_size_count {
  uint64_t id;
  uint64_t bin;
  uint64_t count;
};

// Identifies a module's file that has no build id. Both fields are zero if it has one.
struct memprof_stamp {
  uint64_t load_date;   // Nanoseconds since 1970. A file that changed later is not the module's.
  uint64_t fingerprint; // A hash that distinguishes files which have had the same path.
};

// Bits of memprof_context.flags.
enum {
  MEMPROF_STACK_TOO_DEEP = 1 << 0, // Cut at the depth limit.
  MEMPROF_STACK_BROKEN = 1 << 1,   // Cut at a frame with no usable unwind rule.
  MEMPROF_STACK_TOO_MANY = 1 << 2, // Cut because there was no room for more stacks.
  MEMPROF_STACK_CUT = MEMPROF_STACK_TOO_DEEP | MEMPROF_STACK_BROKEN | MEMPROF_STACK_TOO_MANY,
  MEMPROF_MAKER_SHIFT = 3, // The three bits from here hold a memprof_maker.
};

// The kind of allocation function that a stack called. The numbers are values of the hint passed to
// operator new. Only the linked runtime distinguishes malloc from a plain operator new.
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

// A stack's own peak: the most bytes that it had live at once, as a lower and an upper bound, and
// when. Times are ticks of a logical clock that counts one thread's allocations. They are known
// only if that thread alone allocated and freed the stack's blocks.
#define MEMPROF_OWN_PEAK_FIGURES(FIGURE)                                                           \
  FIGURE(own_peak_upper, OWN_PEAK) /* Zero in an older profile. */                                 \
  FIGURE(own_peak_lower, OWN_PEAK)                                                                 \
  FIGURE(clock, OWN_PEAK) /* Identifies the thread's clock. Zero if there are no times. */         \
  FIGURE(first_tick, OWN_PEAK)                                                                     \
  FIGURE(own_peak_first_tick, OWN_PEAK)                                                            \
  FIGURE(own_peak_last_tick, OWN_PEAK)                                                             \
  FIGURE(last_tick, OWN_PEAK) /* From then on, the stack had `live_bytes`. */

// The figures of one allocation stack.
struct memprof_context {
  uint64_t stack_id;
  uint64_t flags;
  uint64_t alloc_count; // A MemInfoBlock has too few bits for the count and the sizes.
  uint64_t min_size;
  uint64_t max_size;
#define MEMPROF_FIGURE(name, rule) uint64_t name;
  MEMPROF_CONTEXT_FIGURES(MEMPROF_FIGURE)
#undef MEMPROF_FIGURE
};

// The name given to a thread whose real name is unknown or did not fit in the table of names.
#define MEMPROF_OTHER_THREADS "[other threads]"

// When a stack allocates under several thread names or scopes, each one's share is a part.
struct memprof_part {
  uint64_t id; // Names the part in the timeline. It differs from every stack id.
  uint64_t stack_id;
  uint64_t thread_name;
};

// The names given to the scopes that are past the limit, and to one whose name is empty.
#define MEMPROF_OTHER_SCOPES "[other scopes]"
#define MEMPROF_UNNAMED_SCOPE "[unnamed]"

// Bits of memprof_scope_record.flags.
enum {
  MEMPROF_SCOPE_WAS_OPEN = 1 << 0,      // It had not ended when the profile was written.
  MEMPROF_SCOPE_WAS_PAUSED = 1 << 1,    // It lacks blocks that were allocated during a pause.
  MEMPROF_SCOPE_IS_INCOMPLETE = 1 << 2, // It lacks blocks for which there was no room.
};

// A scope of <memprof/scope.h>. Its name follows. Records of one name are summed, with the largest
// peak.
struct memprof_scope_record {
  uint64_t id;
  uint64_t count; // How often it was begun.
  uint64_t flags;
  uint64_t name_size; // A multiple of 8. The name is padded with at least one zero.
};

// Says that the blocks of a stack or part were allocated inside a scope, and how much of them was
// live at the scope's peak. The rows of one `id` are consecutive, outermost scope first.
struct memprof_scope_share {
  uint64_t id, scope_id;
  uint64_t peak_bytes, peak_blocks;
};

// One thread's allocation totals. `name` is a number in MEMPROF_CHUNK_THREAD_NAMES.
struct memprof_thread {
  uint64_t id;
  uint64_t name;
  uint64_t allocations;
  uint64_t bytes;
};

// A missing process: one that started, but had not written its final profile.
struct memprof_owed {
  uint64_t identity; // Zero if it is unknown.
  // Zero if the row stands for all clients of a `memprof run` that was killed.
  uint64_t process_id;
};

enum { MEMPROF_MOMENT_STACKS = 24 };

// The live bytes of one stack at one point of the timeline.
struct memprof_share {
  uint64_t stack_id; // The id of a stack or of a part.
  uint64_t bytes;    // Zero in an unused element.
};

// One point of the timeline.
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
  // The profiler's own memory. Only the parts before it add up to the total.
  MEMPROF_IN_PROFILER
};

// Bits of memprof_picture.flags.
enum {
  MEMPROF_PICTURE_TOO_LOW = 1 << 0,       // The true peak was, or may have been, much higher.
  MEMPROF_PICTURE_OUR_ALLOCATOR = 1 << 1, // The allocator is the linked runtime's.
  MEMPROF_PICTURE_NO_ROUNDING = 1 << 2,   // `rounding` is unknown for this allocator.
  // Not all live blocks are known. The heap and the allocator count as "other", and `live` is 0.
  MEMPROF_PICTURE_UNKNOWN_HEAP = 1 << 3,
  // Taken by `memprof inspect`. It stands in place of the highest sample.
  MEMPROF_PICTURE_AT_INSPECTION = 1 << 4,
  // The fields from `swapped` on are unknown, because the sample is from an older profile.
  MEMPROF_PICTURE_NO_SWAP = 1 << 5,
};

// An RSS sample ("picture"): the breakdown of resident memory at one time, in bytes.
struct memprof_picture {
  uint64_t time;
  uint64_t flags;
  uint64_t parts[MEMPROF_IN_PROFILER + 1];
  uint64_t live;         // The requested size of the live blocks, resident or not.
  uint64_t rounding;     // What the allocator's size classes add to `live`.
  uint64_t shared;       // The part of the total that other processes also had resident.
  uint64_t proportional; // The total, with each page divided among those that share it.
  // Only in the highest sample: the total according to the kernel's peak RSS, if that is higher.
  uint64_t ceiling;
  uint64_t swapped;      // In swap, and so not in the total.
  uint64_t lazily_freed; // The part of the total that MADV_FREE lets the kernel take back.
  // With MEMPROF_PICTURE_UNKNOWN_HEAP: the part of "other" that is known to be heap or allocator.
  uint64_t malloc_memory;
};

// The allocators whose free memory can be measured, in file order: ALLOCATOR(constant, name).
#define MEMPROF_ALLOCATORS(ALLOCATOR)                                                              \
  ALLOCATOR(GLIBC, glibc)                                                                          \
  ALLOCATOR(TCMALLOC, tcmalloc)                                                                    \
  ALLOCATOR(JEMALLOC, jemalloc)                                                                    \
  ALLOCATOR(MIMALLOC, mimalloc)

enum memprof_allocator {
#define MEMPROF_ALLOCATOR(constant, name) MEMPROF_##constant,
  MEMPROF_ALLOCATORS(MEMPROF_ALLOCATOR)
#undef MEMPROF_ALLOCATOR
      MEMPROF_ALLOCATOR_COUNT
};

// The resident free memory of one allocator at one time, in bytes. A merge adds the figures up.
struct memprof_free_memory {
  uint64_t allocator;     // A memprof_allocator.
  uint64_t process_count; // The processes that were measured.
  uint64_t time;
  uint64_t arenas;     // 0 for an allocator that has none.
  uint64_t returnable; // What a trim would return: malloc_trim(0), or the allocator's equivalent.
  uint64_t in_tops;    // At the ends of glibc's arenas for threads, which a trim leaves resident.
  // What a trim would return from all arenas but the one that has most, and their `in_tops`.
  uint64_t in_other_arenas;
  uint64_t unwalked; // Could not be examined, so the figures may be too low by this much.
};

// The resident bytes of a file or a named mapping, in the highest RSS sample. Here and below, names
// are padded with zeros.
struct memprof_named {
  uint64_t part; // A memprof_resident_part.
  uint64_t bytes;
  char name[256];
};

// A stack's figures for resident memory: FIGURE(name). All merge by addition.
#define MEMPROF_RESIDENT_FIGURES(FIGURE)                                                           \
  FIGURE(mapped) /* In the highest RSS sample. */                                                  \
  FIGURE(pinned) /* Free memory of the allocator that lies below its live blocks. */               \
  FIGURE(pinning_blocks)                                                                           \
  FIGURE(pinning_bytes)                                                                            \
  FIGURE(mapped_at_dump) /* As `mapped`, in the RSS sample of the last dump. */

struct memprof_resident_figures {
#define MEMPROF_FIGURE(name) uint64_t name;
  MEMPROF_RESIDENT_FIGURES(MEMPROF_FIGURE)
#undef MEMPROF_FIGURE
};

// A stack that mapped memory or pins free memory. Such stacks are stored apart from the allocation
// stacks, so the compiler never sees them.
struct memprof_resident_stack {
  uint64_t depth;
  uint64_t flags; // This field and `thread_name` are as in memprof_context.
  uint64_t thread_name;
  char name[80]; // Its mappings' name. If they have several, the common prefix and *.
  struct memprof_resident_figures figures;
};

// The kinds of retainer ("holder").
enum memprof_holder_kind {
  // Lost blocks that no other lost block points to, and one block of each unreferenced cycle.
  MEMPROF_HOLDER_DROPPED,
  MEMPROF_HOLDER_LOST_WITH, // Lost blocks that are reached from the parent row's blocks.
  // Reachable blocks. Every retention path to them passes through each ancestor row's stack.
  MEMPROF_HOLDER_BLOCKS,
  // As MEMPROF_HOLDER_BLOCKS, but most of the blocks have several retention paths.
  MEMPROF_HOLDER_SHARED,
  // The rest are roots.
  MEMPROF_HOLDER_GLOBAL,
  MEMPROF_HOLDER_THREAD_LOCAL,
  MEMPROF_HOLDER_THREAD, // A thread's stack and registers.
  MEMPROF_HOLDER_MAPPING,
  MEMPROF_HOLDER_EXCUSED, // Declared to be no leak, through LeakSanitizer's interface.
  MEMPROF_HOLDER_OTHER,
};

// A retainer ("holder"): a root, or the live blocks of one stack that are lost or retained in the
// same manner. The rows form a forest.
struct memprof_holder {
  uint64_t kind;   // A memprof_holder_kind.
  uint64_t parent; // The number of an earlier row, counted from 1, or 0 for none.
  // For blocks, the id of a stack or part. For a thread, its name. For a mapping, the frame that
  // made it. For a global, any frame in its module.
  uint64_t subject;
  // For blocks, 0, or a number N if the row stands for all stacks that share this stack's N
  // innermost frames. For a global, its address in the module's file. For lost blocks, the number
  // of the text in MEMPROF_CHUNK_SUPPRESSIONS that applies to them.
  uint64_t detail;
  uint64_t bytes; // For a global, the distance from its first pointer to the end of its last.
  uint64_t blocks;
};

// The functions that a stack can have called, in file order: FUNCTION(constant, symbol, name).
#define MEMPROF_ALLOCATION_FUNCTIONS(FUNCTION)                                                     \
  FUNCTION(MALLOC, "malloc", "malloc")                                                             \
  FUNCTION(CALLOC, "calloc", "calloc")                                                             \
  FUNCTION(REALLOC, "realloc", "realloc")                                                          \
  FUNCTION(REALLOCARRAY, "reallocarray", "reallocarray")                                           \
  FUNCTION(MEMALIGN, "memalign", "memalign")                                                       \
  FUNCTION(ALIGNED_ALLOC, "aligned_alloc", "aligned_alloc")                                        \
  FUNCTION(POSIX_MEMALIGN, "posix_memalign", "posix_memalign")                                     \
  FUNCTION(VALLOC, "valloc", "valloc")                                                             \
  FUNCTION(PVALLOC, "pvalloc", "pvalloc")                                                          \
  MEMPROF_OPERATORS_NEW(FUNCTION, NEW, "_Znwm", "operator new(unsigned long")                      \
  MEMPROF_OPERATORS_NEW(FUNCTION, NEW_ARRAY, "_Znam", "operator new[](unsigned long")

#define MEMPROF_OPERATORS_NEW(FUNCTION, constant, symbol, name)                                    \
  FUNCTION(constant, symbol, name ")")                                                             \
  FUNCTION(NOTHROW_##constant, symbol "RKSt9nothrow_t", name ", std::nothrow_t const&)")           \
  FUNCTION(ALIGNED_##constant, symbol "St11align_val_t", name ", std::align_val_t)")               \
  FUNCTION(ALIGNED_NOTHROW_##constant, symbol "St11align_val_tRKSt9nothrow_t",                     \
           name ", std::align_val_t, std::nothrow_t const&)")

enum memprof_allocation_function {
  MEMPROF_CALLS_UNKNOWN,
#define MEMPROF_FUNCTION(constant, symbol, name) MEMPROF_CALLS_##constant,
  MEMPROF_ALLOCATION_FUNCTIONS(MEMPROF_FUNCTION)
#undef MEMPROF_FUNCTION
  // A reader takes a higher value as unknown.
  MEMPROF_ALLOCATION_FUNCTION_COUNT
};

// The innermost frame of some stacks, and the allocation function that it calls.
struct memprof_allocating_call {
  uint64_t frame;
  uint64_t function; // A memprof_allocation_function.
};

// Bits of memprof_inspection.flags. A merge has those of all its inputs.
enum {
  MEMPROF_INSPECTED_PROCESS = 1 << 0,
  MEMPROF_INSPECTED_CORE = 1 << 1,
  MEMPROF_INSPECTED_TRUNCATED = 1 << 2,    // The core file ends early.
  MEMPROF_INSPECTED_UNRECORDED = 1 << 3,   // No recording goes with the inspection.
  MEMPROF_INSPECTED_UNKNOWN_HEAP = 1 << 4, // No allocator could be walked.
  MEMPROF_INSPECTED_BUSY = 1 << 5,         // A thread was stopped inside the allocator.
  MEMPROF_INSPECTED_UNCOPIED = 1 << 6, // The process could not be copied. Only its RSS is known.
  MEMPROF_INSPECTED_WITH_GAP = 1 << 7, // A debugger may have left a mapping out of the core.
};

// An inspection: the live blocks of one moment, found by walking the allocator's data structures.
struct memprof_inspection {
  uint64_t flags;
  uint64_t process_count; // The processes that were inspected. More than 1 only in a merge.
  uint64_t stopped_time;  // Microseconds. A merge has the longest.
  uint64_t unwalked;      // Bytes of the heap that were corrupt, missing or being changed.
  uint64_t unreadable;    // Bytes that may hold pointers and could not be read.
  uint64_t threads_without_registers;
  // An allocator that is in use, in a version that could not be walked. Empty if there is none.
  char unknown_version[MEMPROF_ALLOCATOR_NAME_SIZE];
  // Blocks that are lost unless unknown registers, or a core's epoll sets, lead to them.
  uint64_t unreached_bytes, unreached_blocks;
  uint64_t cached; // Free bytes in thread caches that the allocator's statistics count as in use.
};

// Live blocks that have no stack, and share a type and a size. If `id` is that of a stack or part,
// the row instead says that `blocks` of that stack's live blocks have this type.
struct memprof_label {
  uint64_t id;                 // Names the row as the subject of a retainer.
  uint64_t type;               // A number in MEMPROF_CHUNK_TYPE_TABLE, or 0 if it is unknown.
  uint64_t min_size, max_size; // As the allocator rounds them.
  uint64_t bytes, blocks;
};

// The bytes of one arena or size class of an allocator.
struct memprof_bin {
  char allocator[MEMPROF_ALLOCATOR_NAME_SIZE];
  char name[32];
  uint64_t used, free;
  uint64_t returnable; // Of `free`: whole pages that could be given back to the kernel.
};

enum memprof_inspection_cause { MEMPROF_INSPECTED_NEAR_PEAK, MEMPROF_INSPECTED_AT_RSS };

// The inspection of a recorded process that the collector has kept. The retainers of reachable
// blocks, the types and the waste are of its moment, while lost blocks are those at the end.
struct memprof_kept_inspection {
  uint64_t process_count; // Those that have one. The fields from `cause` to `heap_blocks` need it.
  uint64_t outcome;       // A memprof_marking. A merge has that of an input without an inspection.
  uint64_t cause;         // A memprof_inspection_cause.
  uint64_t time;
  uint64_t heap_bytes, heap_blocks;
  uint64_t attempts, time_taken; // Of all inspections, kept or not.
};

enum memprof_waste_kind {
  MEMPROF_WASTE_DUPLICATES,
  MEMPROF_WASTE_UNUSED_CAPACITY,
  MEMPROF_WASTE_PADDING,
  MEMPROF_WASTE_CONSTANT_FIELD,
  MEMPROF_WASTE_SMALL_BLOCKS,
};

// Bits of memprof_waste.flags.
enum {
  MEMPROF_WASTE_IS_EMPTY = 1 << 0,   // The constant field is zero or an empty container.
  MEMPROF_WASTE_UNROUNDED = 1 << 1,  // The allocator's size classes were unknown.
  MEMPROF_WASTE_INCOMPLETE = 1 << 2, // The row has no figures, and says that others are missing.
};

// What one change would save in the blocks of one stack or label, at an inspection.
struct memprof_waste {
  uint64_t kind; // A memprof_waste_kind.
  uint64_t id;   // Of a stack, a part or a label.
  // Numbers in MEMPROF_CHUNK_WASTE_TEXTS, or 0: the blocks' type, the field that owns them, and
  // either the constant field or the order of fields that avoids the padding.
  uint64_t type, owner, detail;
  uint64_t flags;
  uint64_t bytes;   // Of the allocator's memory, with its headers and rounding.
  uint64_t overlap; // The most of `bytes` that the changes of other rows may save as well.
  uint64_t count;   // The blocks, or for a field or padding the objects, that would be changed.
  uint64_t total;   // How many were examined.
};

// A module tag, in the high bits of a frame and of a segment entry, distinguishes modules that were
// loaded at the same address at different times. The highest tag marks code outside any module.
enum { MEMPROF_MODULE_TAG_SHIFT = 48, MEMPROF_MODULE_TAG_MAX = 0x7fff };

#endif
