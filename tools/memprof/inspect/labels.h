// Gives each block of an inspected heap its *label*, by which the results are summed: its stack if
// it was recorded, and otherwise its size and its type, if that is known.
//
// Limits:    262,144 labels of type and size. Past that, sizes that agree in their five highest
// bits
//            share a label, and past twice as many, further labels have no type.
#pragma once

#include "typing/siblings.h"

// What tells labels apart.
struct label_key {
  const struct block_type *type; // May be NULL.
  const char *field;             // May be NULL. Blocks of different fields stay apart on paths.
  uint64_t size;
  uint64_t entry; // For recorded blocks, the mp_ref of their stack entry. It alone then counts.
};

struct block_label {
  struct label_key key;
  struct type_tally types;
  uint64_t bytes, min_size, max_size;
};

struct labeller;

// The labels are appended to `labels`, an array of block_label.
struct labeller *labeller_new(GArray *labels);
void labeller_free(struct labeller *labeller);

// Counts a block, and returns its label's index plus 1.
uint32_t labeller_add(struct labeller *labeller, struct label_key block);
