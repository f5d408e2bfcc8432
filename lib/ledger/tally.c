#include "ledger/tally.h"

// No CPU has this number, so the first block is not "on the same CPU as the one before".
enum { NO_CPU = UINT16_MAX };

#define EMPTY_SUM 0
#define EMPTY_MIN UINT64_MAX
#define EMPTY_MAX 0
#define EMPTY_LATER 0

void mp_tally_clear(struct mp_tally *tally, enum mp_counting counting) {
#define CLEAR_FIGURE(name) tally->name = 0;
#define CLEAR(name, bits, rule) tally->name = (uint##bits##_t)EMPTY_##rule;
  tally->peak_seen = 0;
  tally->sizes = 0;
  MP_TALLIED_FIGURES(CLEAR_FIGURE)
  MP_SIZE_FIELDS(CLEAR)
  MP_LIFE_FIELDS(CLEAR)
  tally->alloc_cpu_id = tally->dealloc_cpu_id = NO_CPU;
  tally->own_peak = (struct mp_own_peak){0};
  if (counting) {
    MP_ACCESS_FIELDS(CLEAR)
    tally->saturated_blocks = 0;
  }
  if (counting == MP_COUNTS_SPLIT) {
    MP_SPLIT_FIGURES(CLEAR_FIGURE)
  }
}

static bool has_lives(const struct mp_tally *tally) { return tally->alloc_cpu_id != NO_CPU; }

// The figures in an untrusted ledger may overflow, which must not be undefined behaviour.
static int64_t wrapping_sum(int64_t left, int64_t right) {
  return (int64_t)((uint64_t)left + (uint64_t)right);
}

#define MERGE_SUM(name, bits)                                                                      \
  ((bits) == 32 ? mp_saturated((uint64_t)tally->name + other->name) : tally->name + other->name)
#define MERGE_MIN(name, bits) mp_min(tally->name, other->name)
#define MERGE_MAX(name, bits) mp_max(tally->name, other->name)
#define MERGE_LATER(name, bits) later->name
#define MERGE(name, bits, rule) tally->name = (uint##bits##_t)MERGE_##rule(name, bits);

static void merge_lives(struct mp_tally *tally, const struct mp_tally *other,
                        enum mp_counting counting) {
  const bool is_later = !has_lives(tally) || other->dealloc_timestamp >= tally->dealloc_timestamp;
  const struct mp_tally *earlier = is_later ? tally : other, *later = is_later ? other : tally;
  // These three counts compare each block with the one freed before it. Where two tallies are
  // joined, the last block of each is compared.
  const uint64_t overlaps = later->alloc_timestamp < earlier->dealloc_timestamp;
  const uint64_t same_alloc_cpu = later->alloc_cpu_id == earlier->alloc_cpu_id;
  const uint64_t same_dealloc_cpu = later->dealloc_cpu_id == earlier->dealloc_cpu_id;
  MP_LIFE_FIELDS(MERGE)
  tally->num_lifetime_overlaps = mp_saturated(tally->num_lifetime_overlaps + overlaps);
  tally->num_same_alloc_cpu = mp_saturated(tally->num_same_alloc_cpu + same_alloc_cpu);
  tally->num_same_dealloc_cpu = mp_saturated(tally->num_same_dealloc_cpu + same_dealloc_cpu);
  if (counting) {
    MP_ACCESS_FIELDS(MERGE)
    tally->saturated_blocks += other->saturated_blocks;
  }
}

static int64_t higher(int64_t left, int64_t right) { return left > right ? left : right; }

// Returns the tally's own peak, including a peak that is still in progress, with `lower_bound` set.
static struct mp_own_peak own_peak_of(const struct mp_tally *tally) {
  struct mp_own_peak own = tally->own_peak;
  const int64_t live = tally->live_bytes;
  if (live > own.bytes) {
    own.bytes = live;
    own.peak_first_tick = own.peak_last_tick = own.last_tick;
  }
  own.lower_bound = own.went_negative ? 0 : own.clock ? own.bytes : own.lower_bound;
  return own;
}

// The two peaks may or may not have coincided, so their sum is an upper bound and the larger one a
// lower bound.
static struct mp_own_peak own_peak_of_both(struct mp_own_peak first, struct mp_own_peak second) {
  if (!first.bytes && !first.went_negative)
    return second;
  if (!second.bytes && !second.went_negative)
    return first;
  return (struct mp_own_peak){.bytes = wrapping_sum(first.bytes, second.bytes),
                              .lower_bound = higher(first.lower_bound, second.lower_bound),
                              .went_negative = first.went_negative || second.went_negative};
}

void mp_tally_merge(struct mp_tally *tally, const struct mp_tally *other, int64_t peak,
                    enum mp_counting counting) {
  mp_tally_settle(tally, peak);
  tally->own_peak = own_peak_of_both(own_peak_of(tally), own_peak_of(other));
  const bool is_settled = MP_ACQUIRE(other->peak_seen) == peak;
  const int64_t peak_bytes =
      wrapping_sum(tally->peak_bytes, is_settled ? other->peak_bytes : other->live_bytes);
  const int64_t peak_blocks =
      wrapping_sum(tally->peak_blocks, is_settled ? other->peak_blocks : other->live_blocks);
#define ADD(name) tally->name = wrapping_sum(tally->name, other->name);
  MP_TALLIED_FIGURES(ADD)
  if (counting == MP_COUNTS_SPLIT) {
    MP_SPLIT_FIGURES(ADD)
  }
  tally->peak_bytes = peak_bytes;
  tally->peak_blocks = peak_blocks;
  MP_SIZE_FIELDS(MERGE)
  if (has_lives(other))
    merge_lives(tally, other, counting);
}

void mp_tally_report(const struct mp_tally *tally, enum mp_counting counting, struct mp_mib *mib,
                     struct memprof_context *context) {
  *mib = (struct mp_mib){0};
#define COPY(name, bits, rule) mib->name = tally->name;
  MP_SIZE_FIELDS(COPY)
  mib->min_size = mp_min(mib->min_size, mib->max_size);
  if (has_lives(tally)) {
    MP_LIFE_FIELDS(COPY)
  }
  if (has_lives(tally) && counting) {
    MP_ACCESS_FIELDS(COPY)
  }
  if (!counting)
    mp_mib_mark_uncounted(mib);
  // A sum is negative only if one thread's release was read and not yet another's allocation.
#define COPY_FIGURE(name) context->name = tally->name > 0 ? (uint64_t)tally->name : 0;
  MP_TALLIED_FIGURES(COPY_FIGURE)
  MP_SPLIT_FIGURES(COPY_FIGURE)
  context->saturated_blocks = counting ? tally->saturated_blocks : 0;
  const struct mp_own_peak own = own_peak_of(tally);
  context->own_peak_upper = (uint64_t)higher(own.bytes, 0);
  context->own_peak_lower = (uint64_t)higher(own.lower_bound, 0);
  context->clock = own.clock;
  context->first_tick = own.first_tick;
  context->own_peak_first_tick = own.peak_first_tick;
  context->own_peak_last_tick = own.peak_last_tick;
  context->last_tick = own.last_tick;
}
