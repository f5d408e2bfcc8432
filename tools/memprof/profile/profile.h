// The model: any number of raw profiles, summed by call stack.
//
// Invariant: each module, frame and stack is here once. A frame is a module and an address in its
//            file, so the same code is the same frame wherever it was loaded.
// Ownership: the profile owns all that it points to. Its arrays move as they grow.
#pragma once

#include "profile/measures.h"
#include "support/failure.h"
#include "support/index.h"

struct code_range {
  uint64_t address, size;
};

struct module {
  const char *identity;       // Interned. The same in any profile.
  char *path;                 // NULL in LLVM's profiles.
  char *build_id;             // In hexadecimal; may be empty.
  struct memprof_stamp stamp; // With the earliest date.
  bool is_program;
  // LLVM's versions 1 and 2 give offsets in the file where the others give addresses.
  bool has_file_offsets;
  uint64_t first_bias;
  GArray *code; // Of code_range.
  uint32_t number;
};

struct frame {
  const struct module *module; // NULL for generated code; `address` is then as it ran.
  uint64_t address;            // Within the call instruction.
};

// One that only mapped memory, or that stands for several holders, has no allocation.
struct stack {
  uint64_t flags; // As in memprof_context, like the next.
  uint32_t thread_name;
  uint32_t first_frame; // In `stack_frames`.
  uint16_t depth;
  bool has_shared_buckets; // They are of other threads too.
  uint32_t bucket_count;
  uint32_t last_process; // The number of the last one that added to it, plus 1.
  uint64_t *buckets;
};

// As memprof_holder, in the model's numbers. Equal ones of several processes are one.
struct retainer {
  enum memprof_holder_kind kind;
  uint32_t parent;        // An earlier one, plus 1, or 0.
  uint32_t subject;       // A stack, a frame or a thread name, plus 1; or 0 if it is unknown.
  uint32_t whole;         // If the stack stands for all that begin so: one of those, plus 1.
  uint64_t address, span; // Of a global.
  uint64_t bytes, blocks;
};

// libc keeps no more than this for a stack in one process, where it keeps one for each of
// something.
enum { FEW_BLOCKS = 64 };

// One raw profile that went in.
struct process {
  char *command; // Quoted for a shell; NULL if unknown.
  struct memprof_run run;
  uint64_t peak_bytes, allocations, bytes, live_bytes;
  char *name; // Its title if it has set one, and otherwise its program's.
  bool has_title;
  GArray *points; // Of level, oldest first.
};

// A moment of one process, without its stacks.
struct timeline_point {
  uint64_t time, heap_size, resident_size;
};

// How profiles are summed.
struct sum_options {
  bool keeps_threads_apart; // A stack is then one for each thread name, which its figures give.
  // A stack is then one for each process, and ends in a frame that stands for that.
  enum { PROCESSES_JOINED, PROCESSES_APART_IF_FEW, PROCESSES_APART } processes;
  char **wanted_processes; // Ids or patterns, ending in NULL. NULL for all.
  bool drops_live_at_exec; // What an image held at exec is neither live nor lost, if there are
                           // others.
};

struct resident {
  bool is_recorded;               // By all of the inputs.
  bool has_rss_sample;            // Of any. Where one has none, the sum is marked as too low.
  struct memprof_picture highest; // The sum of each process's own.
  GArray *rss_samples;            // Of memprof_picture. Only for a single process.
  GArray *named;                  // Of memprof_named, largest first.
  // How much more each process's mappings were seen to hold at another time than in its highest.
  uint64_t mappings_beyond_highest;
};

struct profile {
  GPtrArray *modules;
  GArray *frames;
  GArray *stacks;
  struct measure_table measures; // By stack.
  GArray *stack_frames;          // Frame numbers, innermost first.
  GArray *processes;
  GArray *images;     // Of image; see runs.h.
  GPtrArray *folders; // Of the files that went in.

  struct sum_options options; // As they came to apply.
  bool has_earlier_snapshots;
  uint64_t live_at_exec; // What was dropped so.
  GHashTable *symbol_table;
  GPtrArray *thread_names; // Name 1 is the first.
  GArray *threads;         // Of memprof_thread.
  GArray *missing;         // Of memprof_owed.

  // What all of the inputs have.
  bool has_extension, has_accesses, has_densities;
  struct memprof_run run;
  GBytes *command; // Of the process with the highest peak.
  uint64_t highest_peak;
  uint64_t clock_count; // Each input's clocks get new numbers.
  GArray *timeline;     // Of memprof_moment, by stack number. Only for a single process.

  struct resident resident;
  GArray *retainers; // Of retainer.

  GPtrArray *pools; // Of profile, the highest peak first.
  char *pool_name;  // NULL unless it is one of those.

  GHashTable *processes_by_frame; // Numbers, plus 1.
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

// By stack: a number that the same stack has in any profile of the same build. Free it with
// g_free().
uint64_t *profile_stack_keys(const struct profile *profile);

// Once all is read: keeps the busiest threads and the debts that no input has paid, and judges the
// runs.
void profile_finish(struct profile *profile);

struct measures stack_measures(const struct profile *profile, size_t number);

static inline struct mp_mib stack_mib(const struct profile *profile, size_t number) {
  return measure_table_mib(&profile->measures, number);
}

// One field of `struct measures`, which is quicker.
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
