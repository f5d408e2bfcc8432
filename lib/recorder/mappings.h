// The extents of mappings, by address. Ranges are rounded up to whole pages.
//
// Invariant: they never overlap. A mapping is added after the kernel has made it, and removed
//            before the kernel takes it away, so no two threads hold the same address.
// Ordering:  one lock guards them. A signal handler that interrupts its holder records nothing, and
//            a forked child builds the tree again if it was held.
// Context:   outside the recorder. Each takes logarithmic time for each extent that it changes.
#pragma once

#include "recorder/extents.h"

// It replaces whatever was there. `caller` is NULL unless the part is that of mappings.
void mp_mapping_add(struct mp_range range, enum memprof_resident_part part,
                    const struct mp_caller *caller);

struct mp_mapping {
  struct mp_range range; // Empty if there is none.
  enum memprof_resident_part part;
  struct mp_own_mapper *mapper;
};

// All of the one at `address`, as far as its pieces follow each other.
struct mp_mapping mp_mapping_at(uintptr_t address);

// The same as adding, with the owner of an earlier one.
void mp_mapping_restore(struct mp_mapping mapping);

void mp_mappings_remove(struct mp_range range);

// `name` is the program's, and may be NULL or unreadable.
void mp_mappings_name(struct mp_range range, const char *name);

void mp_mappings_keep_from_children(struct mp_range range, bool is_kept);

// Before mp_extents_inherit().
void mp_mappings_after_fork(void);
