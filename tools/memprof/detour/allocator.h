// Finds a memory allocator in an ELF file, by its symbols and messages, and works out which of its
// functions need a detour (protocol/detour_plan.h) for all allocations to be recorded.
//
// All addresses are virtual addresses in the file, without a load bias.
#pragma once

#include "detour/prologue.h"

struct allocator {
  const char *name; // NULL for an allocator that we do not recognise.
  // Of struct prologue: one for each function that gets a detour. Mapping functions come last.
  GArray *prologues;
  GArray *code;      // Of mp_range: the allocator's code. NULL unless it is built into the program.
  bool is_present;   // If false, there are no detours, and only the next two fields count.
  bool is_suspected; // See `suspects` in mp_detour_plan.
  bool is_incomplete;                         // Whether some of its calls cannot be recorded.
  uint64_t class_size, visit_blocks, control; // As in mp_detour_plan.
};

// Returns NULL if the file has no allocator. `debug` is its separate debug file, or NULL.
struct allocator *allocator_find(const struct elf_file *file, const struct elf_file *debug,
                                 bool is_program, bool is_attaching);
void allocator_free(struct allocator *allocator);

// A quick test for a library of a starting process, whose libraries get no detours.
bool library_may_have_allocator(const struct elf_file *file);
