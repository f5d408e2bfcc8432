// Gives each block of an inspected heap its *label*, by which the results are summed: its stack if
// it was recorded, and otherwise its size and its C++ class, if that is known.
//
// A vtable pointer at the start of a block does not prove that the block is an object of that
// class. It may be an array of them, have one as its first member, or be unwritten memory that had
// one before. So a class is given only to its blocks of the most common size.
//
// Limits:    262,144 combinations of class and size. Past that, blocks get no class, and sizes that
//            agree in their five highest bits share a label.
#pragma once

#include "inspect/types.h"

struct block_label {
  const char *type; // Mangled, or NULL. Recorded blocks have one if all agree in class and size.
  uint32_t entry;   // For recorded blocks: the mp_ref of their stack entry. Otherwise 0.
  uint64_t bytes, blocks, min_size, max_size;
};

struct labeller;

struct labeller *labeller_new(const struct stored_image *stored);
void labeller_free(struct labeller *labeller);

// Each of these two counts a block, and returns a provisional number for it. Blocks should come by
// rising address.
uint32_t labeller_add(struct labeller *labeller, uint64_t address, uint64_t size);
uint32_t labeller_add_recorded(struct labeller *labeller, uint64_t address, uint64_t size,
                               uint32_t entry);

// After the last block: appends the block_labels to `labels`, and returns for each provisional
// number its label's index plus 1. The labeller owns the result.
const uint32_t *labeller_finish(struct labeller *labeller, GArray *labels);
