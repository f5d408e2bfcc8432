// Tracks the program's memory mappings as extents (see extents.h), in a search tree by address.
// Ranges are rounded up to whole pages.
//
// Invariant: the extents never overlap. A mapping is added after the kernel has made it, and
//            removed before the kernel unmaps it, so no two threads work on the same address.
// Ordering:  one lock guards the tree. A signal handler that interrupts the lock's holder records
//            nothing. A forked child rebuilds the tree if the lock was held.
// Context:   each function calls mp_thread_enter() itself, and takes logarithmic time for each
//            extent that it changes.
#pragma once

#include "recorder/extents.h"

// Replaces any extents in the range. `part` is the category of resident memory that the range
// counts in. `caller` is NULL unless `part` is MEMPROF_IN_MAPPINGS.
void mp_mapping_add(struct mp_range range, enum memprof_resident_part part,
                    const struct mp_caller *caller);

// For `--idle`: whether a mapping with these flags of mmap() is of a kind that gets a mark.
bool mp_mapping_takes_mark(long flags);

// Call after adding such a mapping. With `may_stand_apart`, gives it an advice that differs from
// those of other stacks' mappings beside it, so that the kernel keeps them in separate regions; see
// recorder/watches.h. Otherwise it only gets the mark of a neighbour, to merge with it as usual.
void mp_mapping_mark(uintptr_t start, bool may_stand_apart);

// An address at which a new mapping would now touch no other, or 0.
uintptr_t mp_mapping_find_lone_place(size_t size);

// A mark of one of the mappings in the range. It is 0 if none has any, or a page is in no mapping.
int mp_mappings_mark_in(struct mp_range range);

// Call before the program's own madvise(). Some advice makes the kernel forget that pages were
// referenced, and `--idle` then leaves out the blocks or the mappings that have those pages.
void mp_mappings_before_advice(struct mp_range range, int advice);

// Removes those marks, on detaching. No other thread may be in this module.
void mp_mappings_unmark(void);

struct mp_mapping {
  struct mp_range range; // Empty if there is none.
  enum memprof_resident_part part;
  struct mp_own_mapper *mapper;
  int mark; // The advice from mp_mapping_mark(), or 0.
};

// The mapping from `address` to its end, including adjacent extents that were split from it.
struct mp_mapping mp_mapping_at(uintptr_t address);

// As mp_mapping_add(), with the part and mapper from mp_mapping_at().
void mp_mapping_restore(struct mp_mapping mapping);

// Call these two around an mremap() that returns `start`. The memory stays with the stack that
// first mapped it. The second returns false, and records nothing, if the old range had no extent.
struct mp_mapping mp_mapping_before_remap(struct mp_range old, int flags);
bool mp_mapping_after_remap(struct mp_mapping before, size_t old_size, long start, size_t size);

// The size that an mmap() with these flags maps, which for huge pages is more than it asks for.
size_t mp_mapped_size(size_t size, long flags);

void mp_mappings_remove(struct mp_range range);

// `name` is a pointer from the program, and may be NULL or unreadable.
void mp_mappings_name(struct mp_range range, const char *name);

// Records that forked children do not inherit the range, or that they do again.
void mp_mappings_keep_from_children(struct mp_range range, bool is_kept);

// Call in a forked child, before mp_extents_inherit().
void mp_mappings_after_fork(void);
