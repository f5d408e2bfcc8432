// Writes extents to the ledger. An extent is an address range with a known use, such as a mapping
// or a large block, so that an RSS sample can attribute its resident pages. A mapper is a stack
// that has mapped memory.
//
// A forked child inherits its parent's memory but not its ledger. So this module keeps a private
// copy of each extent and mapper (the mp_own_ types), from which the child fills its own ledger.
//
// Terms:     ledger: the memory in which a process records its figures (ledger/layout.h).
//            RSS sample: a breakdown of resident memory by its use (resident/rss_sample.h).
// Invariant: the private copies are never freed.
// Ownership: an extent belongs to the thread that is allocating or releasing its addresses.
// Ordering:  in the ledger, an extent's size is cleared first and stored last, with release, for
//            RSS samples.
// Context:   between mp_thread_enter() and mp_thread_leave(), with no lock.
#pragma once

#include "recorder/thread.h"

// Where a private copy has been published. It is valid only in the ledger with this `first_key`.
struct mp_ledger_position {
  uint64_t first_key;
  mp_ref ref;
};

struct mp_own_mapper {
  struct mp_ledger_position position;
  char thread_name[MP_THREAD_NAME_SIZE], name[sizeof((struct mp_mapper *)0)->name];
  uint32_t depth, flags;
  uint64_t frames[]; // With a spare element, for mp_trace_of().
};

struct mp_own_extent {
  struct mp_range range; // Empty if it is unused.
  enum memprof_resident_part part;
  uint32_t probe_weight;
  struct mp_own_mapper *mapper; // May be NULL.
  struct mp_ledger_position position;
  struct mp_own_extent *older;
};

// Makes an extent at the start of a structure of `size` bytes. Returns NULL when out of memory.
struct mp_own_extent *mp_extent_make(struct mp_thread *self, size_t size);
// The mapper for the caller's stack. Returns NULL when out of memory.
struct mp_own_mapper *mp_mapper_for(struct mp_thread *self, struct mp_caller caller);
// The mapper with the same stack, for mappings that the program gave this name. Returns NULL when
// out of memory.
struct mp_own_mapper *mp_mapper_named(struct mp_thread *self, const struct mp_own_mapper *mapper,
                                      const char *name);

// Tells the collector that the program has cleared referenced bits in one of the mapper's mappings.
void mp_mapper_note_aging(struct mp_entry_maker *maker, struct mp_own_mapper *mapper);

// Copies the extent to the ledger. Call after any change.
void mp_extent_publish(struct mp_entry_maker *maker, struct mp_own_extent *extent);

// The head of the list of all extents, which is linked through `older`.
struct mp_own_extent *mp_extents_newest(void);

// Saves the heap's size, which the child will inherit.
void mp_extents_before_fork(const struct mp_ledger *ledger);
// In a forked child, publishes all extents in its new ledger.
void mp_extents_inherit(struct mp_ledger *ledger);
