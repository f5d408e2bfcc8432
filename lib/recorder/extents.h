// Tells the ledger which addresses are whose, for its pictures.
//
// A forked child has its parent's memory, and not its ledger. So each extent and each stack that
// has mapped memory is also kept here, and the child enters them again.
//
// Invariant: nothing here is ever given back.
// Ownership: an extent belongs to whoever holds its addresses.
// Ordering:  an extent's size is cleared first and stored last, with release, for a picture.
// Context:   inside the recorder (see thread.h), with no lock.
#pragma once

#include "recorder/thread.h"

// Where something is in one ledger.
struct mp_entry {
  uint64_t first_key;
  mp_ref ref;
};

struct mp_own_mapper {
  struct mp_entry entry;
  char thread_name[MP_THREAD_NAME_SIZE], name[sizeof((struct mp_mapper *)0)->name];
  uint32_t depth, flags;
  uint64_t frames[]; // With a spare place.
};

struct mp_own_extent {
  struct mp_range range; // Empty if it is unused.
  enum memprof_resident_part part;
  struct mp_own_mapper *mapper; // May be NULL.
  struct mp_entry entry;
  struct mp_own_extent *older;
};

// `size` is that of a structure that begins with one. All three return NULL when out of memory.
struct mp_own_extent *mp_extent_make(struct mp_thread *self, size_t size);
struct mp_own_mapper *mp_mapper_for(struct mp_thread *self, struct mp_caller caller);
struct mp_own_mapper *mp_mapper_named(struct mp_thread *self, const struct mp_own_mapper *mapper,
                                      const char *name);

// Call after any change.
void mp_extent_publish(struct mp_entry_maker *maker, struct mp_own_extent *extent);

// The others follow through `older`.
struct mp_own_extent *mp_extents_newest(void);

// Before a fork, and in the child.
void mp_extents_bequeath(const struct mp_ledger *ledger);
void mp_extents_inherit(struct mp_ledger *ledger);
