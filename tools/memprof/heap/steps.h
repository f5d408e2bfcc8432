// A trie of retention paths. Each node, called a step, stands for one path of labels (graph.h), and
// sums the blocks at the end of that path. The steps become the rows of a scan's result.
//
// Invariant: a parent has one child for each label, and a lower number than its children. Step 0 is
//            the parent of every tree.
#pragma once

#include "heap/spill.h"
#include "protocol/scan.h"

struct step {
  uint32_t parent, label;
  uint32_t own[2]; // For whoever makes it. Publishing overwrites the first.
  uint64_t bytes, blocks;
};

struct steps {
  struct spill_array list, places;
};

static inline struct steps steps_in(struct spill_space *space) {
  return (struct steps){{.space = space}, {.space = space}};
}

static inline struct step *step_at(const struct steps *steps, uint32_t number) {
  return (struct step *)steps->list.items + number;
}

// Returns the step's number, and makes the step if need be. Returns 0 if there is no room.
uint32_t steps_find(struct steps *steps, uint32_t parent, uint32_t label);

// Fills in all but the parent and the sums. For a root it may replace the bytes.
typedef void step_describer(void *context, const struct step *step, struct mp_scan_row *row);

// Appends the steps that have blocks, and their ancestors, to `rows`. If there is no room, appends
// none and returns false.
bool steps_publish(struct steps *steps, struct spill_array *rows, step_describer *describe,
                   void *context);

void steps_drop(struct steps *steps);
