// Makes the plan of protocol/detour_plan.h for a process.
#pragma once

#include "detour/allocator.h"
#include "image/address_space.h"

struct loaded_allocator {
  const struct allocator *allocator;
  uint64_t bias;
  struct mp_range extent; // Of its module.
  const char *library;    // Interned. NULL for the program.
};

// What is found in a file is kept until exit, for any thread. Returns false if there is none.
bool find_loaded_allocator(const struct address_space *space, const struct loaded_module *module,
                           bool is_attaching, struct loaded_allocator *found);

// `plan` starts as zeros. If `prologues` is given, it gets each slot's.
void plan_lay_out(struct mp_detour_plan *plan, const struct address_space *space,
                  const struct loaded_allocator *allocators, size_t count,
                  const struct prologue **prologues);

// For a process that is starting, by its folder in /proc. NULL if it has no allocator built in, and
// no suspect. Free it with g_aligned_free().
struct mp_detour_plan *plan_for_program(int folder);

// Leaves only the word that calls will be missed.
void plan_give_up(struct mp_detour_plan *plan);
