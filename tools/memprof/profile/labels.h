// Labels. A block that an inspection found has no call stack, so it is known by its label: its
// type, if that is known, and its size. In the model a label is an artificial frame, and its
// blocks are a stack of that one frame, so all code that sums or ranks stacks works on them too.
//
// Terms:     inspection: the live blocks of one moment, found by walking the allocator.
//            model: the profiles in memory, summed by call stack (profile/profile.h).
// Invariant: a label's stack has live bytes and blocks, and no allocations.
#pragma once

#include "profile/block_types.h"
#include "profile/profile.h"

struct label {
  const struct block_type *type; // NULL if it is unknown.
  uint64_t min_size, max_size;   // See label_has_size().
};

// A label that says nothing. Its range of sizes is empty.
#define UNKNOWN_LABEL ((struct label){NULL, 1, 0})

static inline bool label_has_size(struct label label) { return label.min_size <= label.max_size; }

// The scan saw this type in `blocks` of a recorded stack's live blocks. NULL says that they
// have several types.
struct stack_type {
  uint32_t stack;
  const struct block_type *type;
  uint64_t blocks;
};

static inline bool is_inspected(const struct profile *profile) {
  return profile->inspection.facts.process_count;
}

// Whether an input is an inspection alone, so that figures which take a recording are unknown.
static inline bool is_unrecorded(const struct profile *profile) {
  return profile->inspection.facts.flags & MEMPROF_INSPECTED_UNRECORDED;
}

// The label that a frame or a stack stands for, or NULL. Adding a label invalidates the pointer.
const struct label *label_of_frame(const struct profile *profile, uint32_t frame);
const struct label *label_of_stack(const struct profile *profile, uint32_t stack);

// Adds live blocks to the label's stack, and returns that. `process_frame` is NULL unless processes
// are kept apart.
uint32_t profile_add_labelled(struct profile *profile, struct label label, uint64_t bytes,
                              uint64_t blocks, const uint32_t *process_frame);
void profile_add_stack_type(struct profile *profile, struct stack_type type);

// A hash of a stack's frames, which leaves out its flags, thread name and process. To compute it
// from frames, begin with 0 and apply key_with_frame() to each.
void *key_of_frames(const struct profile *profile, uint32_t stack);
static inline uint64_t key_with_frame(uint64_t key, uint32_t frame) {
  return hash_add(key, frame + UINT64_C(1));
}

// What is known of the type and the sizes of each stack's blocks, recorded or not. A recorded stack
// has the type that its frames give it, or that all its live blocks have; and none if those differ.
// Free the array with g_free().
struct label *labels_of_stacks(const struct profile *profile);

// Keeps only a label's type, or only its sizes.
static inline struct label label_part(struct label label, bool is_type) {
  return is_type ? (struct label){label.type, 1, 0}
                 : (struct label){NULL, label.min_size, label.max_size};
}

// For viewers that know only stacks: puts a frame for its type, or its size, outside each recorded
// stack, and in place of each label. No stack may be added afterwards.
void profile_add_label_frames(struct profile *profile, const struct label *labels, bool is_type);
