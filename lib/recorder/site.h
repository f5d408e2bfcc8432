// A site: one thread's totals for one call stack.
//
// A block is added to the site of the thread that allocates it, and taken from the site of the
// thread that frees it. So one site's live figures may be negative; a stack's sum never is.
//
// Invariant: a site never moves or goes away. Only its thread writes to it.
// Ordering:  a site is filled, then linked to its stack with a releasing exchange; a histogram is
//            filled, then stored with release. Readers load both with acquire. They read the
//            figures without ordering, and may see one operation in part.
#pragma once

#include "blocks/store.h"
#include "common/depot.h"
#include "format/mem_info_block.h"

// Histograms cover the first 128 MiB of a block.
enum { MP_BUCKET_LIMIT = 1 << 24 };

struct mp_histogram {
  size_t size;
  size_t capacity;
  uint64_t counts[];
};

struct mp_site {
  uint64_t owner; // The identity of its thread state.
  // `peak_*` were the live figures at the heap's peak when that was `peak_seen`. If the peak has
  // risen since, the live figures have not changed since, and so they are the ones at the peak.
  int64_t peak_seen;
  int64_t live_bytes, live_blocks;
  int64_t peak_bytes, peak_blocks;
  uint64_t temporary_blocks;
  struct mp_mib freed;
  uint64_t regrown_blocks, regrown_bytes;
  struct mp_histogram *histogram;
  struct mp_stack *stack;
  struct mp_site *next; // Of the same stack.
} __attribute__((aligned(1 << MP_SITE_ALIGNMENT_BITS)));

// Stands for any site that there was no memory for. Its owner is 0.
MP_SHARED struct mp_site mp_unrecorded_site;

struct mp_site_entry {
  uint64_t hash;
  const struct mp_stack *stack; // So that it and the site can be fetched at once.
  struct mp_site *site;
};

enum { MP_FIRST_SITE_ENTRIES = 32 };

// One thread's sites by their stack. At most half full. All zeros is empty.
struct mp_site_table {
  struct mp_site_entry *entries;
  size_t mask;
  size_t count;
  struct mp_site_entry first_entries[MP_FIRST_SITE_ENTRIES];
};

void mp_site_table_clear(struct mp_site_table *table);

// These two return NULL if there is none.
struct mp_site *mp_site_of_trace(const struct mp_site_table *table, const struct mp_trace *trace);
struct mp_site *mp_site_of_stack(const struct mp_site_table *table, const struct mp_stack *stack);

// Returns NULL when out of memory.
struct mp_site *mp_site_create(struct mp_site_table *table, struct mp_arena *arena,
                               struct mp_stack *stack, uint64_t owner);

// Adds a block's buckets. Returns false when out of memory.
bool mp_histogram_add(struct mp_histogram **histogram, struct mp_arena *arena,
                      const struct mp_live_block *block);

static inline const struct mp_site *mp_first_site(const struct mp_stack *stack) {
  return MP_ACQUIRE(stack->sites);
}
