// The model: the tool's in-memory form of any number of raw profiles (the files that a runtime
// writes), summed by call stack.
//
// Invariant: each module, frame and stack is stored once. A frame is a module and an address in its
//            file, so the same code is the same frame wherever it was loaded.
// Ownership: the profile owns all that it points to. Its arrays move as they grow.
#pragma once

#include "profile/idle.h"
#include "profile/inspection.h"
#include "profile/measures.h"
#include "profile/scopes.h"
#include "profile/size_histograms.h"
#include "support/failure.h"
#include "support/index.h"

// Loops over a GArray of `struct type`, which must not grow meanwhile.
#define FOR_EACH_IN(array, type, element)                                                          \
  for (const struct type *element = (const struct type *)(array)->data;                            \
       (element) && (element) < (const struct type *)(array)->data + (array)->len; (element)++)

// Mixes a text, which may be NULL, into a hash.
static inline uint64_t hash_text(uint64_t hash, const char *text) {
  while (text && *text)
    hash = hash_add(hash + 1, (uint8_t)*text++);
  return hash;
}

struct code_range {
  uint64_t address, size;
};

struct module {
  const char *identity;       // Interned. The same in any profile.
  char *path;                 // NULL in LLVM's profiles.
  char *build_id;             // In hexadecimal; may be empty.
  struct memprof_stamp stamp; // Has the earliest load date of all the inputs.
  bool is_program;
  // For a program: the file name by which all its processes were started, which may be a link's.
  // Interned. NULL if it is unknown, and empty if they differ.
  const char *started_as;
  // LLVM's versions 1 and 2 give offsets in the file where the others give addresses.
  bool has_file_offsets;
  uint64_t first_bias;
  GArray *code; // Of code_range.
  uint32_t number;
};

struct frame {
  const struct module *module; // NULL for generated code; see generated_code.h.
  uint64_t address;            // Within the call instruction.
};

// A call stack. It has no allocations if it only mapped memory, or was made by
// profile_add_cut_stack().
struct stack {
  uint64_t flags; // As in memprof_context.
  uint32_t thread_name;
  uint32_t scope_path;  // See scopes.h. 0 outside all scopes, and if they are not kept apart.
  uint32_t first_frame; // In `stack_frames`.
  uint16_t depth;
  bool has_shared_buckets; // Whether its histogram includes other threads' accesses.
  uint32_t bucket_count;
  uint32_t last_process; // The last process that added to it, plus 1.
  uint64_t *buckets;
};

// A memprof_holder with the model's numbers; see retainers.h. Equal retainers of several processes
// are merged: those that agree in the fields before `whole`.
struct retainer {
  union {
    uint64_t address;      // Of a global.
    uint64_t suppressions; // Of lost blocks: the number for stored_suppressions().
  };
  uint64_t span;     // Of a global.
  const char *field; // Through which the parent holds the blocks. Interned, or NULL.
  enum memprof_holder_kind kind;
  uint32_t parent;  // An earlier retainer, plus 1; or 0.
  uint32_t subject; // A stack, a frame or a thread name, plus 1; or 0 if it is unknown.
  uint32_t whole;   // If `subject` is a cut stack: a stack that it was cut from, plus 1.
  uint64_t bytes, blocks;
  // The part of those that processes had lost when they crashed. See retainers_finish().
  uint64_t crash_bytes, crash_blocks;
};

// Where libc keeps a block for each stream or variable, more live blocks than this from one stack
// in one process are taken for the program's leak.
enum { FEW_BLOCKS = 64 };

// The process of one raw profile that was summed.
struct process {
  char *command; // Quoted for a shell; NULL if unknown.
  struct memprof_run run;
  uint64_t peak_bytes, allocations, bytes, live_bytes;
  uint64_t own_peak_rss; // Its peak RSS without the profiler's memory, or 0 if that is unknown.
  char *name;            // Its title if it has set one, and otherwise its program's.
  bool has_title;
  const char *scope; // Its outermost scope if it has just one, as when ctest runs one test.
  GArray *points;    // Of timeline_point, oldest first.
};

// A point on the timeline of one process.
struct timeline_point {
  uint64_t time, heap_size, resident_size; // Milliseconds, bytes and bytes.
};

// How profiles are summed.
struct sum_options {
  bool keeps_threads_apart; // Each thread name gets its own copy of a stack.
  // If processes are apart, each gets its own copy of a stack, which ends in an artificial frame
  // for that process.
  enum { PROCESSES_JOINED, PROCESSES_APART_IF_FEW, PROCESSES_APART } processes;
  char **wanted_processes; // Ids or patterns, ending in NULL. NULL for all.
  // If there are several processes, what a program had live at an exec counts as neither live nor
  // lost.
  bool drops_live_at_exec;
  bool keeps_scopes_apart; // Each scope path gets its own copy of a stack.
};

struct resident {
  bool is_recorded; // Whether every input is from a runtime that takes RSS samples.
  // Whether some input has an RSS sample (a breakdown of resident memory). If another has none, the
  // sum is marked too low.
  bool has_rss_sample;
  struct memprof_picture highest; // The sum of each process's own.
  GArray *rss_samples;            // Of memprof_picture. Only for a single process.
  GArray *named;                  // Of memprof_named, largest first.
  // The bytes by which each process's mappings, at their largest, exceeded those in its highest RSS
  // sample; summed over the processes.
  uint64_t mappings_beyond_highest;
  struct memprof_free_memory free_memory[MEMPROF_ALLOCATOR_COUNT]; // By memprof_allocator.
};

struct profile {
  GPtrArray *modules;
  GArray *frames;
  GArray *stacks;
  struct measure_table measures; // By stack.
  struct size_histograms sizes;
  GArray *stack_frames; // Frame numbers, innermost first.
  GArray *processes;
  GArray *images;     // One for each program image; see runs.h.
  GPtrArray *folders; // Where the input files are.

  struct sum_options options; // PROCESSES_APART_IF_FEW has been decided.
  bool has_earlier_snapshots;
  uint64_t live_at_exec; // The bytes that `drops_live_at_exec` left out.
  GHashTable *symbol_table;
  GPtrArray *thread_names; // Name 1 is the first.
  GArray *threads;         // Of memprof_thread.
  GArray *missing;         // Of memprof_owed: processes that left no profile.
  bool has_unfinished_run; // Whether `missing` has a row for a `memprof run` that has not ended.

  // Each is true only if it holds for every input. The extension is all that we add to LLVM's
  // format.
  bool has_extension, has_accesses, has_densities;
  struct memprof_run run;
  GBytes *command; // Of the process with the highest peak.
  uint64_t highest_peak;
  uint64_t clock_count; // Each input's clocks get new numbers.
  GArray *timeline;     // Of memprof_moment, by stack number. Only for a single process.

  struct resident resident;
  GArray *retainers; // Of retainer.
  // Whether any input has lost blocks, and whether any has the retainers of reachable blocks.
  bool has_lost_blocks, has_reachable_blocks;
  // See leak_context.h.
  GPtrArray *suppression_texts;
  GHashTable *suppression_numbers, *allocating_calls;
  uint64_t lost_in_death_tests; // The bytes that retainers_finish() has left out.

  struct inspection inspection;
  struct scopes scopes;
  struct idle_memory idle;

  GPtrArray *pools; // Of profile, the highest peak first.
  char *pool_name;  // NULL unless this profile is a pool.

  GHashTable *processes_by_frame; // From an artificial frame to its process, plus 1.
  GHashTable *modules_by_identity, *thread_name_numbers;
  struct index frame_index, stack_index, retainer_index;
};

struct profile *profile_new(void);
void profile_free(struct profile *profile);
typedef struct profile owned_profile;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(owned_profile, profile_free)

// Returns the module that is the same as `wanted`, adding a copy if there is none.
struct module *profile_add_module(struct profile *profile, const struct module *wanted,
                                  struct code_range code);
// The module of `profile` that is the same as `module` of another profile, or NULL.
const struct module *profile_find_module(const struct profile *profile,
                                         const struct module *module);
uint32_t profile_add_frame(struct profile *profile, struct frame frame);
void profile_expect_stacks(struct profile *profile, size_t count, size_t frame_count);
uint32_t profile_add_stack(struct profile *profile, const uint32_t *frames, size_t depth,
                           uint64_t flags, uint64_t thread_name);
uint32_t profile_add_scoped_stack(struct profile *profile, const uint32_t *frames, size_t depth,
                                  uint64_t flags, uint64_t thread_name, uint32_t scope_path);
uint64_t profile_add_thread_name(struct profile *profile, const char *name);

// NULL for 0.
static inline const char *profile_thread_name(const struct profile *profile, uint64_t number) {
  return number ? (const char *)profile->thread_names->pdata[number - 1] : NULL;
}

static inline const struct process *profile_process(const struct profile *profile, size_t number) {
  return &g_array_index(profile->processes, struct process, number);
}

// The process that a frame stands for, or NULL.
const struct process *process_of_frame(const struct profile *profile, uint32_t frame);
const struct process *process_of_stack(const struct profile *profile, const struct stack *stack);

// NULL unless the resident memory is known.
static inline const struct memprof_picture *profile_rss_sample(const struct profile *profile) {
  return profile->resident.is_recorded && profile->resident.has_rss_sample
             ? &profile->resident.highest
             : NULL;
}

// A hash for each stack, which is the same in any profile of the same build. Free the array with
// g_free().
uint64_t *profile_stack_keys(const struct profile *profile);

// Call once all inputs are read. Keeps only the busiest threads, removes from `missing` the
// processes whose profiles were found, and decides whether the runs completed.
void profile_finish(struct profile *profile);

struct measures stack_measures(const struct profile *profile, size_t number);

static inline struct mp_mib stack_mib(const struct profile *profile, size_t number) {
  return measure_table_mib(&profile->measures, number);
}

// Reads one field of a stack's `struct measures`, faster than stack_measures().
#define MEASURE(profile, number, field) MEASURE_TABLE_CELL(&(profile)->measures, number, field)

static inline struct stack *profile_stack(const struct profile *profile, size_t number) {
  return &g_array_index(profile->stacks, struct stack, number);
}

static inline const struct frame *profile_frame(const struct profile *profile, size_t number) {
  return &g_array_index(profile->frames, struct frame, number);
}

static inline const uint32_t *profile_frames_of(const struct profile *profile,
                                                const struct stack *stack) {
  return &g_array_index(profile->stack_frames, uint32_t, stack->first_frame);
}
