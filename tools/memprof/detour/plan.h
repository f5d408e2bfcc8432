// Makes the detour plan (protocol/detour_plan.h) for a process: finds the allocators in its
// modules, and chooses addresses for the slots that their functions will jump to.
#pragma once

#include "detour/allocator.h"
#include "image/module_file.h"

// An allocator, and where the process has loaded its module.
struct loaded_allocator {
  const struct allocator *allocator;
  uint64_t bias;
  struct mp_range extent; // Of its module.
  const char *library;    // The library's file name, interned. NULL for the program itself.
};

// Returns false if the module has no allocator. The result for each file is cached until exit, and
// any thread may call this.
bool find_loaded_allocator(const struct live_image *live, const struct image_module *module,
                           bool is_attaching, struct loaded_allocator *found);

// Fills in `plan`, which starts as zeros. Unless `prologues` is NULL, it receives each slot's
// prologue.
void plan_lay_out(struct mp_detour_plan *plan, const struct process_image *image,
                  const struct loaded_allocator *allocators, size_t count,
                  const struct prologue **prologues);

// The plan for a starting process, given its folder in /proc. NULL if the program has no built-in
// allocator, and no module is suspected of having one. Free it with g_aligned_free().
struct mp_detour_plan *plan_for_program(int folder);

// Removes the detours from a plan, and marks it as incomplete if an allocator is built in.
void plan_give_up(struct mp_detour_plan *plan);
