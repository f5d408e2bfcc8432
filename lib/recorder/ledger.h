// The writer's side of this process's ledger: allocating memory in it, and adding to its shared
// lists. The ledger holds all recorded figures; ledger/layout.h describes it.
//
// A forked child does not inherit the ledger's memory, and opens one of its own.
//
// Terms:     stack entry: the ledger's record for one call stack (recorder/stack_entries.h).
//            thread state: one thread's private data for recording (recorder/thread.h).
// Invariant: allocated ledger memory is zeroed, and is never moved or freed.
// Ordering:  the ledger is mapped in pieces of equal size, called granules. A granule's address is
//            stored in the view, with release, before anything in it is allocated.
// Context:   runs inside malloc, with no lock. Growing makes only memory-mapping system calls.
#pragma once

#include "ledger/layout.h"

enum {
  // Stack entries, chunks and frames are found in hash tries, with 2^bits roots each.
  MP_ENTRY_ROOT_BITS = 17,
  MP_CHUNK_ROOT_BITS = 16,
  MP_FRAME_ROOT_BITS = 14,
  // Sampling searches seldom, so it takes deeper tries in return for fewer pages of roots.
  MP_ROOT_BITS_SPARED_BY_SAMPLING = 5,
  MP_TIMELINE_CANDIDATES = 256
};

// A thread's allocation buffer: ledger bytes that it has reserved but not used. A zero-initialised
// struct is empty.
struct mp_ledger_buffer {
  size_t next, end;
};

// The writer's state for one heap's timeline; see timeline.h. A zero-initialised struct is ready
// for use.
struct mp_timeline {
  uint32_t is_busy, extras_taken;
  uint64_t due, last_size;
  mp_ref next_entry, largest[MEMPROF_MOMENT_STACKS], candidates[MP_TIMELINE_CANDIDATES];
};

struct mp_ledger {
  // A block's record names its stack entry by a key, which is this value plus the entry's mp_ref.
  // Blocks from before a fork have lower keys, and are not counted.
  uint64_t first_key;
  bool is_shared, has_recorded, has_last_live_scan;
  uint8_t spared_root_bits; // May be set before the first stack entry is made.
  // Bytes allocated in the ledger so far.
  size_t used;
  size_t workspace; // The bytes that a snapshot needs, besides those for stack entries.
  const struct mp_module *last_listed;
  mp_ref last_resort; // The stack entry for blocks whose own entry does not fit.
  struct mp_ledger_buffer last_resort_buffer; // Set aside for `last_resort`.
  bool is_last_resort_claimed;
  bool is_name_complete[MP_THREAD_NAME_CAPACITY]; // Set with release, and read with acquire.
  // The time of the latest allocation by a thread state that is now idle.
  uint64_t idle_allocated_at;
  struct mp_ledger_buffer live_scan_buffer;
  uint32_t thread_totals_count;
  uint32_t scoped_entries; // How many stack entries are for scopes.
  struct mp_timeline timeline;
  struct mp_ledger_view view;
  mp_ref frame_roots[1 << MP_FRAME_ROOT_BITS];
  mp_ref chunk_roots[1 << MP_CHUNK_ROOT_BITS];
  mp_ref entry_roots[1 << MP_ENTRY_ROOT_BITS];
};

// `shared` is the first granule of a file of MP_LEDGER_CAPACITY bytes, or NULL to use private
// memory. `parent` is the ledger from before a fork, or NULL. Returns NULL when out of memory.
struct mp_ledger *mp_ledger_open(void *shared, const struct mp_ledger *parent,
                                 enum mp_counting counting);

// In a forked child, maps zeros where the parent's ledger was. An operation that the fork
// interrupted can then finish harmlessly.
void mp_ledger_map_placeholder(struct mp_ledger *ledger);

// Whether a child can detect that it was forked, by MADV_WIPEONFORK. If not, it must inherit the
// ledger's mappings.
MP_SHARED bool mp_forks_are_noticed;

// Allocates `size` bytes, which is less than a granule. `alignment` is from a word to a cache line.
// Returns 0 when out of memory.
mp_ref mp_ledger_take(struct mp_ledger *ledger, struct mp_ledger_buffer *buffer, size_t size,
                      size_t alignment);

// Returns the entry's extras, making them if need be, or NULL when out of memory.
struct mp_extras *mp_extras_of(struct mp_ledger *ledger, struct mp_ledger_buffer *buffer,
                               struct mp_stack_entry *entry);

// Lists the segments of the modules that have been registered since the last call.
void mp_ledger_list_modules(struct mp_ledger *ledger, struct mp_ledger_buffer *buffer);

// Returns the number of a thread name, adding it if it is new. `name` is MP_THREAD_NAME_SIZE bytes,
// padded with zeros.
uint16_t mp_ledger_name_thread(struct mp_ledger *ledger, const char *name);

// Counts `weight` blocks of `size` bytes that could not be recorded for lack of memory.
void mp_ledger_note_loss(struct mp_ledger *ledger, uint64_t size, uint64_t weight);

// Pushes `ref` on the lock-free list whose head is `newest`. `older` is the new item's link.
static inline void mp_ledger_push(mp_ref *newest, mp_ref *older, mp_ref ref) {
  mp_ref expected = MP_ACQUIRE(*newest);
  do
    MP_STORE(*older, expected);
  while (!MP_COMPARE_EXCHANGE(*newest, expected, ref));
}
