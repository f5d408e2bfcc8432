// What the model keeps of each process, and which of them are wanted.
#pragma once

#include "profile/profile.h"
#include "profile/raw_parts.h"

// Without the figures of its stacks.
struct process process_of(const struct raw_parts *parts);

// The last component of its first argument. Free it with g_free().
char *program_of(const struct raw_parts *parts);

bool is_wanted_process(char *const *patterns, const struct raw_parts *parts);

// Adds the frame that stands for the process which is being read.
uint32_t add_process_frame(struct profile *profile, const struct raw_parts *parts);

// Its name and id. Printable and interned.
const char *process_label(const struct process *process);

// A moment is taken when the heap is used. So where the next is long in coming, the heap has been
// as that finds it from soon after the one before. Returns that time, or 0 if there is no such
// pause.
uint64_t start_of_pause(uint64_t before, uint64_t next, uint64_t duration);

// The processes, the highest peak first; equal ones stay in their order.
GPtrArray *rank_processes(const struct profile *profile);
