// A trie of retention paths. Each node, called a step, stands for one path of labels (labels.h),
// and sums the blocks at the end of that path. The steps become the profile's retainers.
//
// Invariant: a parent has one child for each label, and a lower number than its children. Step 0 is
//            the parent of every tree.
// Context:   as in graph.h.
#pragma once

#include "base/list.h"
#include "recorder/ledger.h"

struct mp_step {
  uint32_t parent, label;
  uint32_t own[2]; // For whoever makes it. Publishing overwrites the first.
  uint64_t bytes, blocks;
};

// All zeros is empty.
struct mp_steps {
  struct mp_list list, places;
};

static inline struct mp_step *mp_step_at(const struct mp_steps *steps, uint32_t number) {
  return (struct mp_step *)steps->list.items + number;
}

// Makes it if need be. Returns 0 when out of memory.
uint32_t mp_steps_find(struct mp_steps *steps, uint32_t parent, uint32_t label);

// Fills in all but the parent, and for a root the bytes too.
typedef void mp_step_describer(void *context, const struct mp_step *step,
                               struct memprof_holder *retainer);

// Adds the steps that have blocks, and their ancestors, to the ledger's retainers. When out of
// memory, adds none and returns false.
bool mp_steps_publish(struct mp_steps *steps, struct mp_ledger *ledger, mp_step_describer *describe,
                      void *context);

void mp_steps_drop(struct mp_steps *steps);
