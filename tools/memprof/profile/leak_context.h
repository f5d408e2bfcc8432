// What a profile stores so that its lost blocks can be matched against suppressions anywhere: the
// suppressions of each process, and the allocation function that each stack called.
//
// Invariant: a process's suppressions apply only to the blocks that it has lost, in any sum or
//            merge. So lost blocks with different suppressions are different retainers.
#pragma once

#include "profile/address_map.h"

// Returns the numbers in the model of the raw profile's texts of suppressions, as uint32_t. The
// `detail` of a row of lost blocks is an index into them. Adds the allocation functions too.
GArray *leak_context_read(struct profile *profile, const struct raw_parts *parts,
                          struct address_map *addresses);

// The suppressions with this number: lines as the runtime stores them. Number 0 has none.
static inline const char *stored_suppressions(const struct profile *profile, size_t number) {
  return number ? (const char *)profile->suppression_texts->pdata[number - 1] : "";
}

// The allocation function that the call at this frame went to, or MEMPROF_CALLS_UNKNOWN.
static inline enum memprof_allocation_function function_called_at(const struct profile *profile,
                                                                  uint32_t frame) {
  return GPOINTER_TO_UINT(g_hash_table_lookup(profile->allocating_calls, GUINT_TO_POINTER(frame)));
}
