// A *tally* holds the totals for the blocks of one call stack, as seen by one writing thread. No
// two threads write the same tally, so malloc and free need no atomic operations.
//
// A block is added to a tally of the allocating thread, and subtracted from a tally of the freeing
// thread. So one tally's live figures may be negative, but the sum for a stack never is.
//
// Terms:     live-block scan: the pass over unfreed blocks at a dump (recorder/live_block_scan.h).
//            ledger: the memory in which a process records its figures (ledger/layout.h).
// Invariant: sizes and counts include live blocks. A block's *life* (its lifetime, CPUs and
//            accesses) is added only when it is freed, or by a live-block scan.
// Ordering:  the release store of `peak_seen` publishes the peak's figures to mp_tally_merge(), and
//            precedes the change of the live figures. Apart from that, a reader may see an
//            operation half done.
// Context:   calls no libc function; runs inside malloc and in the tool.
#pragma once

#include "base/compiler.h"
#include "format/mem_info_block.h"

#include <memprof/extension_format.h>

// X-macros for the fields that are named after those of LLVM's MemInfoBlock: FIELD(name, bits,
// merge rule).
#define MP_SIZE_FIELDS(FIELD)                                                                      \
  FIELD(alloc_count, 64, SUM)                                                                      \
  FIELD(total_size, 64, SUM)                                                                       \
  FIELD(min_size, 64, MIN)                                                                         \
  FIELD(max_size, 64, MAX)

#define MP_LIFE_FIELDS(FIELD)                                                                      \
  FIELD(total_lifetime, 64, SUM)                                                                   \
  FIELD(min_lifetime, 32, MIN)                                                                     \
  FIELD(max_lifetime, 32, MAX)                                                                     \
  FIELD(alloc_timestamp, 32, LATER)                                                                \
  FIELD(dealloc_timestamp, 32, LATER)                                                              \
  FIELD(num_migrated_cpu, 32, SUM)                                                                 \
  FIELD(num_lifetime_overlaps, 32, SUM)                                                            \
  FIELD(num_same_alloc_cpu, 32, SUM)                                                               \
  FIELD(num_same_dealloc_cpu, 32, SUM)                                                             \
  FIELD(alloc_cpu_id, 16, LATER)                                                                   \
  FIELD(dealloc_cpu_id, 16, LATER)

#define MP_ACCESS_FIELDS(FIELD)                                                                    \
  FIELD(total_access_count, 64, SUM)                                                               \
  FIELD(min_access_count, 64, MIN)                                                                 \
  FIELD(max_access_count, 64, MAX)                                                                 \
  FIELD(total_access_density, 64, SUM)                                                             \
  FIELD(total_lifetime_access_density, 64, SUM)                                                    \
  FIELD(min_access_density, 32, MIN)                                                               \
  FIELD(max_access_density, 32, MAX)                                                               \
  FIELD(min_lifetime_access_density, 32, MIN)                                                      \
  FIELD(max_lifetime_access_density, 32, MAX)

// X-macros for the figures that are named after fields of memprof_context. They merge by addition.
#define MP_TALLIED_FIGURES(FIGURE)                                                                 \
  FIGURE(live_bytes)                                                                               \
  FIGURE(live_blocks)                                                                              \
  FIGURE(peak_bytes)                                                                               \
  FIGURE(peak_blocks)                                                                              \
  FIGURE(temporary_blocks)                                                                         \
  FIGURE(regrown_blocks)                                                                           \
  FIGURE(regrown_bytes)

#define MP_SPLIT_FIGURES(FIGURE) FIGURE(reads) FIGURE(writes) FIGURE(touched_bytes)

// Whether memory accesses are counted, and if so whether reads and writes are counted separately.
enum mp_counting { MP_COUNTS_NOTHING, MP_COUNTS_ACCESSES, MP_COUNTS_SPLIT };

static inline enum mp_counting mp_counting_in(uint64_t run_flags) {
  return !(run_flags & MEMPROF_RUN_COUNTED_ACCESSES) ? MP_COUNTS_NOTHING
         : run_flags & MEMPROF_RUN_SPLIT_ACCESSES    ? MP_COUNTS_SPLIT
                                                     : MP_COUNTS_ACCESSES;
}

// The most live bytes that this tally has had, and when; see MEMPROF_OWN_PEAK_FIGURES. The peak is
// updated only when a block is freed, so the tally's `live_bytes` may be above `bytes`.
struct mp_own_peak {
  int64_t bytes; // In a sum of several tallies, an upper bound.
  // A tick is a logical time: the number of allocations that the writing thread has made.
  uint64_t last_tick, first_tick, peak_first_tick, peak_last_tick;
  int64_t lower_bound; // Set only in a sum of several tallies.
  uint32_t clock;      // 0 in a sum, and before the first allocation.
  // True if another tally's blocks were freed here. Then no single tally's peak is a lower bound
  // for the stack.
  uint32_t went_negative;
};

// In the ledger, a tally is cut off before the access fields that are not counted. See
// mp_tally_size().
struct mp_tally {
  // The figures at the heap's peak are copied lazily. `peak_bytes` and `peak_blocks` are valid if
  // the heap's peak is still `peak_seen`. Otherwise this tally has not changed since the newer
  // peak, and its live figures are the ones at that peak.
  int64_t peak_seen;
#define MP_FIGURE(name) int64_t name;
#define MP_FIELD(name, bits, rule) uint##bits##_t name;
  MP_TALLIED_FIGURES(MP_FIGURE)
  MP_SIZE_FIELDS(MP_FIELD)
  MP_LIFE_FIELDS(MP_FIELD)
  // The mp_ref of its mp_size_counts, or 0; see recorder/size_histograms.h. It is not merged.
  uint32_t sizes;
  struct mp_own_peak own_peak;
  MP_ACCESS_FIELDS(MP_FIELD)
  uint64_t saturated_blocks;
  MP_SPLIT_FIGURES(MP_FIGURE)
#undef MP_FIGURE
#undef MP_FIELD
};

static inline size_t mp_tally_size(enum mp_counting counting) {
  return counting == MP_COUNTS_SPLIT ? sizeof(struct mp_tally)
         : counting                  ? offsetof(struct mp_tally, reads)
                                     : offsetof(struct mp_tally, total_access_count);
}

void mp_tally_clear(struct mp_tally *tally, enum mp_counting counting);

// Adds `other` to `tally`. `peak` is the heap's peak so far, in bytes; see `peak_seen`. The fields
// that describe the last freed block come from the tally that freed one later.
void mp_tally_merge(struct mp_tally *tally, const struct mp_tally *other, int64_t peak,
                    enum mp_counting counting);

// Converts a whole tally, not one shortened by mp_tally_size(), into `mib` and the figures of
// `context`.
void mp_tally_report(const struct mp_tally *tally, enum mp_counting counting, struct mp_mib *mib,
                     struct memprof_context *context);

// Saves the live figures as those at the heap's `peak`, if that is new. Call it before changing
// them.
MP_INLINE void mp_tally_settle(struct mp_tally *tally, int64_t peak) {
  if (MP_UNLIKELY(tally->peak_seen != peak)) {
    tally->peak_bytes = tally->live_bytes;
    tally->peak_blocks = tally->live_blocks;
    MP_RELEASE(tally->peak_seen, peak);
    MP_RELEASE_FENCE();
  }
}

// Adds a block's reads and writes. Call it after mp_tally_add_life().
MP_INLINE void mp_tally_add_split(struct mp_tally *tally, uint64_t reads, uint64_t writes,
                                  uint64_t touched_bytes) {
#define MP_ADD(name) tally->name += (int64_t)name;
  MP_SPLIT_FIGURES(MP_ADD)
#undef MP_ADD
}

// A new extreme is rare, so a branch costs less than storing both bounds every time.
#define MP_WIDEN(tally, name, value)                                                               \
  do {                                                                                             \
    if (MP_UNLIKELY((value) < (tally)->min_##name))                                                \
      (tally)->min_##name = (__typeof__((tally)->min_##name))(value);                              \
    if (MP_UNLIKELY((value) > (tally)->max_##name))                                                \
      (tally)->max_##name = (__typeof__((tally)->max_##name))mp_min(                               \
          value, (__typeof__((tally)->max_##name))UINT64_MAX);                                     \
  } while (0)

// Adds a new block. With sampling, it represents `weight` blocks of its size.
MP_INLINE void mp_tally_add_block(struct mp_tally *tally, uint64_t size, uint64_t weight) {
  MP_WIDEN(tally, size, size);
  tally->alloc_count += weight;
  tally->total_size += size * weight;
  tally->live_bytes += (int64_t)(size * weight);
  tally->live_blocks += (int64_t)weight;
}

// Call after each mp_tally_add_block(). `clock` identifies the writer's allocation counter, and is
// not 0. `tick` is that counter's value, including this allocation.
MP_INLINE void mp_tally_note_tick(struct mp_tally *tally, uint32_t clock, uint64_t tick) {
  if (MP_UNLIKELY(!tally->own_peak.clock)) {
    tally->own_peak.first_tick = tick;
    tally->own_peak.clock = clock;
  }
  tally->own_peak.last_tick = tick;
}

// Subtracts a freed block that represents `weight` blocks. `tick` is the writer's allocation count.
MP_INLINE void mp_tally_remove_block(struct mp_tally *tally, uint64_t size, uint64_t weight,
                                     uint64_t tick) {
  struct mp_own_peak *own = &tally->own_peak;
  if (MP_UNLIKELY(tally->live_bytes > own->bytes)) {
    own->bytes = tally->live_bytes;
    own->peak_first_tick = own->last_tick;
    own->peak_last_tick = tick;
  }
  own->last_tick = tick;
  tally->live_bytes -= (int64_t)(size * weight);
  tally->live_blocks -= (int64_t)weight;
  if (MP_UNLIKELY(tally->live_bytes < 0))
    own->went_negative = true;
}

// One block from allocation to release. Times are in milliseconds.
struct mp_block_life {
  uint64_t size; // At least 1.
  uint64_t accesses;
  uint64_t alloc_time;
  uint64_t dealloc_time; // Not before `alloc_time`.
  uint16_t alloc_cpu;
  uint16_t dealloc_cpu;
};

MP_INLINE uint32_t mp_saturated(uint64_t value) {
  return MP_UNLIKELY(value > UINT32_MAX) ? UINT32_MAX : (uint32_t)value;
}

// The fence makes the compiler emit a branch, which is cheaper here than a conditional move.
MP_INLINE void mp_add_saturating(uint32_t *count, uint64_t amount) {
  if (MP_UNLIKELY(__builtin_add_overflow(*count, mp_saturated(amount), count))) {
    MP_SIGNAL_FENCE();
    *count = UINT32_MAX;
  }
}

// Many processors divide 32 bits several times as fast as 64.
MP_INLINE uint64_t mp_quotient(uint64_t dividend, uint64_t divisor) {
  return MP_UNLIKELY((dividend | divisor) >> 32) ? dividend / divisor
                                                 : (uint32_t)dividend / (uint32_t)divisor;
}

// Adds a block's lifetime, CPUs and accesses.
MP_INLINE void mp_tally_add_life(struct mp_tally *tally, const struct mp_block_life *block,
                                 uint64_t weight, enum mp_counting counting) {
  const uint64_t lifetime = block->dealloc_time - block->alloc_time;
  tally->total_lifetime += lifetime * weight;
  MP_WIDEN(tally, lifetime, lifetime);
  mp_add_saturating(&tally->num_lifetime_overlaps,
                    (block->alloc_time < tally->dealloc_timestamp) * weight);
  tally->alloc_timestamp = (uint32_t)block->alloc_time;
  tally->dealloc_timestamp = (uint32_t)block->dealloc_time;
  if (MP_UNLIKELY(block->dealloc_time > UINT32_MAX)) {
    MP_SIGNAL_FENCE(); // As in mp_add_saturating().
    tally->alloc_timestamp = mp_saturated(block->alloc_time);
    tally->dealloc_timestamp = UINT32_MAX;
  }
  if (MP_UNLIKELY(block->alloc_cpu != block->dealloc_cpu))
    mp_add_saturating(&tally->num_migrated_cpu, weight);
  if (MP_LIKELY(block->alloc_cpu == tally->alloc_cpu_id))
    mp_add_saturating(&tally->num_same_alloc_cpu, weight);
  else
    tally->alloc_cpu_id = block->alloc_cpu;
  if (MP_LIKELY(block->dealloc_cpu == tally->dealloc_cpu_id))
    mp_add_saturating(&tally->num_same_dealloc_cpu, weight);
  else
    tally->dealloc_cpu_id = block->dealloc_cpu;
  if (!counting)
    return;

  const uint64_t density = mp_quotient(block->accesses * 100, block->size);
  const uint64_t lifetime_density =
      lifetime > 1 ? mp_quotient(density * 1000, lifetime) : density * 1000;
  tally->total_access_count += block->accesses * weight;
  MP_WIDEN(tally, access_count, block->accesses);
  tally->total_access_density += density * weight;
  MP_WIDEN(tally, access_density, density);
  tally->total_lifetime_access_density += lifetime_density * weight;
  MP_WIDEN(tally, lifetime_access_density, lifetime_density);
}
