// The allocator that a file has, by its symbols, and how its calls can be followed.
//
// Addresses are the file's.
#pragma once

#include "detour/prologue.h"

struct allocator {
  const char *name;   // NULL for one that we do not know.
  GArray *prologues;  // Of the functions to divert.
  GArray *code;       // Of mp_range. Only for one that is built in.
  bool is_present;    // If not, nothing is diverted or named, and only the next two count.
  bool is_suspected;  // See `suspects` in mp_detour_plan.
  bool is_incomplete; // Some of its calls cannot be followed.
  uint64_t class_size, visit_blocks, control; // As in mp_detour_plan.
};

// NULL if there is none. `debug` may be NULL.
struct allocator *allocator_find(const struct elf_file *file, const struct elf_file *debug,
                                 bool is_program, bool is_attaching);
void allocator_free(struct allocator *allocator);

// For a library of a process that is starting, where nothing is diverted.
bool library_may_have_allocator(const struct elf_file *file);
