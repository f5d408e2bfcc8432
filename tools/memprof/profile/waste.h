// The waste that inspections have found, as the model keeps it and as a profile stores it. A row
// says what one change would save in the blocks of one stack or label.
//
// Terms:     model: the profiles in memory, summed by call stack (profile/profile.h).
// Invariant: a row has names from the program's debug information, and sizes and counts. It has
//            nothing of a block's contents, nor a hash of them.
#pragma once

#include "profile/profile.h"

// A memprof_waste. Rows that agree in the fields before `bytes` are added up.
struct waste {
  const char *type, *owner, *detail; // Printable and interned, or NULL.
  uint32_t id;                       // In the model, the stack's number plus 1.
  uint16_t kind, flags;
  uint64_t bytes, overlap, count, total;
};

// Adds the figures of one row to another's.
void waste_add(struct waste *sum, const struct waste *added);

// Adds a row to the model, unless its id is 0.
void profile_add_waste(struct profile *profile, struct waste row);

// Adds the rows of a raw profile. `number_of` returns the model's stack for an id, plus 1, or 0.
void waste_read(struct profile *profile, const struct raw_parts *parts,
                uint32_t (*number_of)(const void *context, uint64_t id), const void *context);

// Appends the chunks for an array of rows, which may be NULL.
void waste_write(GString *chunks, const GArray *rows);
