// Idle memory in the model: what `--idle` found for each stack. <memprof/idle_format.h> defines the
// figures. They are kept apart from the other measures, since few stacks have any.
#pragma once

#include "profile/raw_parts.h"

#include <memprof/idle_format.h>

// The figures of memprof_idle_stack that add up: FIGURE(name).
#define IDLE_SUMS(FIGURE)                                                                          \
  FIGURE(idle)                                                                                     \
  FIGURE(observed)                                                                                 \
  FIGURE(live_samples)                                                                             \
  FIGURE(idle_samples)                                                                             \
  FIGURE(samples) FIGURE(watched_samples) FIGURE(lifetime) FIGURE(watched_time) FIGURE(idle_time)

struct idle_figures {
#define IDLE_FIELD(name) uint64_t name;
  IDLE_SUMS(IDLE_FIELD)
  double idle_variance, observed_variance;
};

// A value that is all zeros is valid and empty.
struct idle_memory {
  struct memprof_idle facts; // Of all the inputs, once idle_finish() has run.
  GHashTable *stacks;        // From a stack's number to its idle_figures. May be NULL.
  // Of the inputs that have no figures, other than for being too short: the longest one's
  // milliseconds and its memprof_idle_status.
  uint64_t longest_unwatched, unwatched_status;
};

struct profile;

void idle_figures_add(struct idle_figures *sum, const struct idle_figures *added);

// The standard error for a variance, in whole bytes.
uint64_t standard_error(double variance);

// All zeros for a stack that has none.
const struct idle_figures *idle_of_stack(const struct idle_memory *idle, uint32_t stack);
void idle_add_to_stack(struct idle_memory *idle, uint32_t stack, const struct idle_figures *added);

// Returns the model's stack for a row's kind and id, plus 1; or 0 if there is none.
typedef uint32_t idle_stack_finder(const void *context, uint64_t kind, uint64_t id);

// Adds one raw profile. With `drops_live_blocks`, only the histories of its samples count.
void idle_read(struct idle_memory *idle, const struct raw_parts *parts, bool drops_live_blocks,
               idle_stack_finder *find, const void *context);

// Decides the status of the sum, once all inputs are read.
void idle_finish(struct idle_memory *idle);

// Appends the model's chunks. `mapping_stacks` has the stack number of each row of
// MEMPROF_CHUNK_RESIDENT_STACKS.
void append_idle_chunks(GString *chunks, const struct profile *profile,
                        const GArray *mapping_stacks);

void idle_clear(struct idle_memory *idle);
