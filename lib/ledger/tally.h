// A tally: totals of the blocks from one stack, as one writer has seen them.
//
// A block is added to a tally of the thread that allocates it, and taken from one of the thread
// that frees it. So a tally's live figures may be negative; the sum for a stack never is.
//
// Invariant: all but the lives is up to date for live blocks too. Lives are added at a release.
// Ordering:  the store of `peak_seen` releases the peak's figures to mp_tally_merge(), and comes
//            before the change of the live ones. Otherwise a reader may see operations in part.
// Context:   freestanding; runs inside malloc and in the tool.
#pragma once

#include "base/compiler.h"
#include "format/mem_info_block.h"

#include <memprof/extension_format.h>

// Each has the name of a MemInfoBlock's field: FIELD(name, bits, merge rule).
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

// Each has the name of a field of memprof_context, and adds up.
#define MP_TALLIED_FIGURES(FIGURE)                                                                 \
  FIGURE(live_bytes)                                                                               \
  FIGURE(live_blocks)                                                                              \
  FIGURE(peak_bytes)                                                                               \
  FIGURE(peak_blocks)                                                                              \
  FIGURE(temporary_blocks)                                                                         \
  FIGURE(regrown_blocks)                                                                           \
  FIGURE(regrown_bytes)

#define MP_SPLIT_FIGURES(FIGURE) FIGURE(reads) FIGURE(writes) FIGURE(touched_bytes)

enum mp_counting { MP_COUNTS_NOTHING, MP_COUNTS_ACCESSES, MP_COUNTS_SPLIT };

static inline enum mp_counting mp_counting_in(uint64_t run_flags) {
  return !(run_flags & MEMPROF_RUN_COUNTED_ACCESSES) ? MP_COUNTS_NOTHING
         : run_flags & MEMPROF_RUN_SPLIT_ACCESSES    ? MP_COUNTS_SPLIT
                                                     : MP_COUNTS_ACCESSES;
}

// The most live bytes that a tally has had, and when; see MEMPROF_OWN_PEAK_FIGURES. A peak ends at
// a release, so it is noted only then, and `live_bytes` may be above `bytes`.
struct mp_own_peak {
  int64_t bytes; // In a sum of several tallies, an upper bound.
  uint64_t last_tick, first_tick, peak_first_tick, peak_last_tick;
  int64_t lower_bound;    // Only in such a sum.
  uint32_t clock;         // Zero in such a sum, and until the first allocation.
  uint32_t went_negative; // It freed another tally's blocks, so no tally's peak is a lower bound.
};

// It ends before the fields that are not counted: see mp_tally_size().
struct mp_tally {
  // `peak_*` were the live figures at the heap's peak when that was `peak_seen`. If the peak has
  // risen since, the live figures have not changed since, and so they are the ones at the peak.
  int64_t peak_seen;
#define MP_FIGURE(name) int64_t name;
#define MP_FIELD(name, bits, rule) uint##bits##_t name;
  MP_TALLIED_FIGURES(MP_FIGURE)
  MP_SIZE_FIELDS(MP_FIELD)
  MP_LIFE_FIELDS(MP_FIELD)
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

// Adds `other` as it is when the heap's peak is `peak`. The "last block" comes from the later side.
void mp_tally_merge(struct mp_tally *tally, const struct mp_tally *other, int64_t peak,
                    enum mp_counting counting);

// `tally` is whole. It fills in `mib`, and the figures of `context`.
void mp_tally_report(const struct mp_tally *tally, enum mp_counting counting, struct mp_mib *mib,
                     struct memprof_context *context);

// Call before the live figures change.
MP_INLINE void mp_tally_settle(struct mp_tally *tally, int64_t peak) {
  if (MP_UNLIKELY(tally->peak_seen != peak)) {
    tally->peak_bytes = tally->live_bytes;
    tally->peak_blocks = tally->live_blocks;
    MP_RELEASE(tally->peak_seen, peak);
    MP_RELEASE_FENCE();
  }
}

// After the block's life has been added.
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

// Adds a new block that stands for `weight` like it.
MP_INLINE void mp_tally_add_block(struct mp_tally *tally, uint64_t size, uint64_t weight) {
  MP_WIDEN(tally, size, size);
  tally->alloc_count += weight;
  tally->total_size += size * weight;
  tally->live_bytes += (int64_t)(size * weight);
  tally->live_blocks += (int64_t)weight;
}

// Call after each mp_tally_add_block(). The writer's clock, which is not 0, has counted `tick`
// allocations with this one.
MP_INLINE void mp_tally_note_tick(struct mp_tally *tally, uint32_t clock, uint64_t tick) {
  if (MP_UNLIKELY(!tally->own_peak.clock)) {
    tally->own_peak.first_tick = tick;
    tally->own_peak.clock = clock;
  }
  tally->own_peak.last_tick = tick;
}

// Takes away a block that stands for `weight` like it. `tick` is the writer's latest.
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

// The fence keeps it a branch, which costs less than a choice between two values.
MP_INLINE void mp_add_saturating(uint32_t *count, uint64_t amount) {
  if (MP_UNLIKELY(__builtin_add_overflow(*count, amount, count))) {
    MP_SIGNAL_FENCE();
    *count = UINT32_MAX;
  }
}

// Many processors divide 32 bits several times as fast as 64.
MP_INLINE uint64_t mp_quotient(uint64_t dividend, uint64_t divisor) {
  return MP_UNLIKELY((dividend | divisor) >> 32) ? dividend / divisor
                                                 : (uint32_t)dividend / (uint32_t)divisor;
}

MP_INLINE void mp_tally_add_life(struct mp_tally *tally, const struct mp_block_life *block,
                                 uint64_t weight, enum mp_counting counting) {
  const uint64_t lifetime = block->dealloc_time - block->alloc_time;
  tally->total_lifetime += lifetime * weight;
  MP_WIDEN(tally, lifetime, lifetime);
#define MP_COUNT_IF(name, condition) mp_add_saturating(&tally->name, (condition) * weight)
  MP_COUNT_IF(num_migrated_cpu, block->alloc_cpu != block->dealloc_cpu);
  MP_COUNT_IF(num_lifetime_overlaps, block->alloc_time < tally->dealloc_timestamp);
  MP_COUNT_IF(num_same_alloc_cpu, block->alloc_cpu == tally->alloc_cpu_id);
  MP_COUNT_IF(num_same_dealloc_cpu, block->dealloc_cpu == tally->dealloc_cpu_id);
#undef MP_COUNT_IF
  tally->alloc_timestamp = mp_saturated(block->alloc_time);
  tally->dealloc_timestamp = mp_saturated(block->dealloc_time);
  tally->alloc_cpu_id = block->alloc_cpu;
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
