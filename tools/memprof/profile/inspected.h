// Builds the model of an inspection from plain data. profile_write() then stores it.
//
// Terms:     inspection: the live blocks of one moment, found by walking the allocator.
//            label: what stands for the stack of blocks that have none (profile/labels.h).
//            model: the profiles in memory, summed by call stack (profile/profile.h).
// Ownership: all is copied. Texts may hold any bytes.
#pragma once

#include "profile/block_types.h"
#include "profile/profile.h"

struct inspected_module {
  const char *path;
  const char *build_id; // In hexadecimal; may be empty.
  struct memprof_stamp stamp;
  uint64_t bias;
  struct code_range code; // In the module's file. Repeat the module for each executable segment.
  bool is_program;
};

// A group of live blocks. Groups that agree in type and sizes are added up.
struct inspected_blocks {
  const struct block_type *type; // NULL if it is unknown.
  uint64_t min_size, max_size;
  uint64_t bytes, blocks;
  // If the blocks were recorded, their stack, as addresses in the process. The recording has their
  // figures, so only `type`, if all the blocks agree on it, and `blocks` are used.
  const uint64_t *frames;
  size_t depth;
};

// A row of the leak scan. For blocks, `row.subject` is an index in `groups`. For a global or a
// mapping, it is an address in a module's code.
struct inspected_retainer {
  struct memprof_holder row;
  const char *thread; // The name, if the row is a thread's stack or thread-local storage.
};

struct inspected {
  // Of these, `process_count` and MEMPROF_INSPECTED_UNRECORDED are filled in here.
  struct memprof_inspection facts;
  const char *allocator; // NULL if it is unknown.
  enum memprof_marking marking, retention;

  // These five are not used if there is a recording.
  uint64_t process_id, fatal_signal;
  // Equal for inspections of one program image, so that in a folder the latest counts; or 0.
  uint64_t identity;
  const char *command; // The arguments, each ending in a zero byte.
  size_t command_size;

  const struct inspected_module *modules;
  const struct inspected_blocks *groups;
  const struct inspected_retainer *retainers;
  const char *const *fields; // For each retainer, as in struct retainer. May be NULL.
  const struct memprof_bin *bins;
  const struct memprof_picture *rss_sample; // NULL if it is unknown.
  const struct memprof_named *named;
  const GArray *waste; // Of struct waste, whose ids are indices in `groups` plus 1. May be NULL.
  size_t module_count, group_count, retainer_count, bin_count, named_count;
};

// Adds the inspection to `recording`, the model of one process, or to a new model if that is NULL.
// Returns the model.
struct profile *profile_of_inspection(struct profile *recording, const struct inspected *inspected);
