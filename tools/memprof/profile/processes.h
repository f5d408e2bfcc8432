// Describes the process of a raw profile (its command, name and timeline), and matches it against
// the patterns of --process.
#pragma once

#include "profile/profile.h"
#include "profile/raw_parts.h"

// The process of a raw profile. The caller adds up its totals from the stacks.
struct process process_of(const struct raw_parts *parts);

// The file name of the process's program, from its first argument. Free it with g_free().
char *program_of(const struct raw_parts *parts);

bool is_wanted_process(char *const *patterns, const struct raw_parts *parts);

// Adds an artificial frame for the process that is being read. Where processes are kept apart, that
// frame ends each of its stacks.
uint32_t add_process_frame(struct profile *profile, const struct raw_parts *parts);

// The process's name and id, printable and interned.
const char *process_label(const struct process *process);

// The runtime adds a point to the timeline only when the heap is used. If the point at time `next`
// comes long after the one at `before`, the heap has had its new size since shortly after `before`.
// Returns that earlier time, or 0 if there was no such pause. All are in milliseconds.
uint64_t start_of_pause(uint64_t before, uint64_t next, uint64_t duration);

// The processes, the highest peak first; equal ones stay in their order.
GPtrArray *rank_processes(const struct profile *profile);
