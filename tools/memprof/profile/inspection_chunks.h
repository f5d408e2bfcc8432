// Encodes the model's inspection and labels as chunks of a profile's extension.
//
// Terms:     model: the profiles in memory, summed by call stack (profile/profile.h).
#pragma once

#include "profile/profile.h"

// The chunks, which are empty for a model that has neither. The id of a label is its stack's number
// plus 1, as for any stack.
GString *inspection_chunks(const struct profile *profile);

// Appends a chunk. It is a table, unless `row_size` is 0.
void add_chunk(GString *chunks, uint64_t tag, size_t row_size, const void *contents, size_t size);
