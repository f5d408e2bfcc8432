#include "blocks/spans.h"

#include "base/bytes.h"
#include "base/lock.h"
#include "blocks/place.h"
#include "blocks/shadow.h"
#include "os/clock.h"
#include "os/mapping.h"
#include "os/memory_limits.h"
#include "os/system_call.h"

#include <sys/mman.h>

#define UNITS(bytes) ((bytes) >> MP_UNIT_BITS)
#define UNIT_COUNT UNITS(MP_HEAP_CAPACITY)
// The heap is made accessible in steps of this size, to save system calls.
#define COMMIT_STEP UNITS(16 * MP_MIB)

// Free memory is kept up to an allowance, because faulting it in again is slow. The allowance
// starts small. It grows by the memory that is refaulted, which means needed again soon after being
// returned to the kernel, and then decays.
#define LEAST_ALLOWANCE UNITS(8 * MP_MIB)
#define LARGEST_ALLOWANCE UNITS(256 * MP_MIB)
// Free memory may raise the peak by this much before it is discarded.
#define HIGH_WATER_SLACK UNITS(MP_MIB)
// Memory counts as refaulted if it is needed within this time. The extra allowance halves as often.
enum { REFAULT_MILLISECONDS = 2000 };

// For a block this large, ask whether the kernel would grant it, so that we fail where glibc would.
#define OVERCOMMIT_CHECK_UNITS UNITS(256 * MP_MIB)
#define UNCHARGED_SLABS (2 * MP_MIB)

enum { BIN_COUNT = 128, BINS_PER_DOUBLING_BITS = 2 };

struct free_spans {
  struct mp_span *bins[BIN_COUNT];
  size_t units;
};

struct mp_heap_layout mp_heap_layout;

static size_t end_of_used = MP_FIRST_UNIT, end_of_committed; // Advanced atomically, in units.
static size_t commits;
static int lock_flags; // Those of the last mlockall().
static MP_THREAD_LOCAL bool holding_lock;
static struct mp_lock lock;
static struct {
  struct free_spans dirty, clean;
  uint32_t generation;
  size_t extra_allowance;
  size_t recently_discarded;
  size_t discards;
  size_t most_used;
  uint64_t discarded_at, refaulted_at;
} guarded;

static bool enter(void) {
  if (holding_lock)
    return false;
  holding_lock = true;
  mp_lock_acquire(&lock);
  return true;
}

static void leave(void) {
  mp_lock_release(&lock);
  holding_lock = false;
}

static size_t index_of(const struct mp_span *span) { return (size_t)(span - mp_heap_layout.spans); }

static uintptr_t address_of(const struct mp_span *span) {
  return mp_heap_layout.blocks.start + index_of(span) * MP_UNIT_SIZE;
}

static size_t records_size(size_t units) {
  return units * mp_heap_layout.records_per_unit * sizeof(struct mp_record);
}

static size_t bin_of(size_t units) {
  const unsigned bits = BINS_PER_DOUBLING_BITS;
  unsigned shift = units >> bits ? mp_log2(units) - bits : 0;
  return ((size_t)shift << bits) + (units >> shift);
}

static struct free_spans *spans_in(enum mp_span_state state) {
  return state == MP_SPAN_DIRTY ? &guarded.dirty : &guarded.clean;
}

static bool is_free(const struct mp_span *unit, enum mp_span_state state) {
  return MP_LOAD(unit->state) == state && unit->generation == guarded.generation;
}

static void remove_free(struct mp_span *span) {
  struct free_spans *spans = spans_in(span->state);
  mp_span_list_remove(&spans->bins[bin_of(span->units)], span);
  spans->units -= span->units;
  span->state = span[span->units - 1].state = MP_SPAN_NONE;
}

static void add_free(struct mp_span *span, size_t units, enum mp_span_state state) {
  if (!units)
    return;
  if (is_free(span - 1, state)) {
    span -= span[-1].units;
    units += span->units;
    remove_free(span);
  }
  if (is_free(span + units, state)) {
    remove_free(span + units);
    units += span[units].units;
  }
  struct mp_span *last = span + units - 1, **bin = &spans_in(state)->bins[bin_of(units)];
  span->units = last->units = (uint32_t)units;
  span->generation = last->generation = guarded.generation;
  span->state = last->state = state;
  spans_in(state)->units += units;
  mp_span_list_append(bin, span);
  *bin = span; // The most recently used is the likeliest to be in the processor's cache.
}

// Takes the first `units` of a free span.
static void split_free(struct mp_span *span, size_t units) {
  enum mp_span_state state = span->state;
  remove_free(span);
  add_free(span + units, span->units - units, state);
}

static struct mp_span *take_free(enum mp_span_state state, size_t units) {
  struct free_spans *spans = spans_in(state);
  for (size_t bin = bin_of(units); units <= spans->units && bin < BIN_COUNT; bin++) {
    struct mp_span *span = spans->bins[bin];
    if (span && span->units >= units) {
      split_free(span, units);
      return span;
    }
  }
  return NULL;
}

static bool commit_up_to(size_t end) {
  const size_t from = MP_LOAD(end_of_committed);
  if (end <= from)
    return true;
  if (!mp_map_commit((void *)address_of(mp_heap_layout.spans + from), (end - from) * MP_UNIT_SIZE))
    return false;
  MP_STORE(end_of_committed, end);
  MP_FETCH_ADD(commits, 1);
  return true;
}

// Takes address space that was never used. Unless `wanted` is NULL, the span must begin there.
static struct mp_span *take_fresh(size_t units, const struct mp_span *wanted) {
  size_t first = MP_LOAD(end_of_used);
  do {
    if (units >= UNIT_COUNT - first || (wanted && index_of(wanted) != first))
      return NULL;
    const size_t end = first + units;
    if (!commit_up_to(mp_round_up(end, COMMIT_STEP)) && !commit_up_to(end)) // RLIMIT_DATA is near.
      return NULL;
  } while (!MP_COMPARE_EXCHANGE(end_of_used, first, first + units));
  return mp_heap_layout.spans + first;
}

// Gives back `wanted` units, if there are that many, beginning with the smallest spans.
static void discard_dirty(size_t wanted) {
  for (size_t bin = 0; bin < BIN_COUNT; bin++) {
    for (struct mp_span *span; wanted && (span = guarded.dirty.bins[bin]);) {
      size_t units = mp_min(span->units, wanted), size = units * MP_UNIT_SIZE;
      wanted -= units;
      split_free(span, units);
      if (!mp_map_discard((void *)address_of(span), size)) // The program has locked it.
        mp_fill((void *)address_of(span), 0, size);
      mp_map_discard(mp_shadow_bucket(address_of(span)), size >> MP_SHADOW_SCALE);
      mp_map_discard(mp_heap_layout.records + records_size(index_of(span)), records_size(units));
      add_free(span, units, MP_SPAN_CLEAN);
      guarded.discards++;
    }
  }
}

static void discard_all_dirty(void) {
  guarded.discarded_at = mp_clock_read();
  guarded.recently_discarded += guarded.dirty.units;
  discard_dirty(guarded.dirty.units);
}

// Discards free memory that would raise the process's peak RSS because it did not fit a request.
static void stay_below_high_water(void) {
  size_t held = mp_spans_end() - MP_FIRST_UNIT - guarded.clean.units;
  guarded.most_used = mp_max(guarded.most_used, held - guarded.dirty.units);
  if (held > guarded.most_used + HIGH_WATER_SLACK)
    discard_dirty(held - guarded.most_used);
}

static void note_clean_use(size_t units) {
  if (!guarded.recently_discarded)
    return;
  uint64_t now = mp_clock_read();
  if (now - guarded.discarded_at > REFAULT_MILLISECONDS)
    guarded.recently_discarded = 0;
  size_t refaulted = mp_min(units, guarded.recently_discarded);
  guarded.recently_discarded -= refaulted;
  guarded.extra_allowance = mp_min(guarded.extra_allowance + refaulted, LARGEST_ALLOWANCE);
  guarded.refaulted_at = now;
}

static bool over_allowance(void) {
  if (guarded.dirty.units <= LEAST_ALLOWANCE)
    return false;
  uint64_t now = mp_clock_read(), halvings = (now - guarded.refaulted_at) / REFAULT_MILLISECONDS;
  if (halvings) {
    guarded.extra_allowance >>= mp_min(halvings, 63);
    guarded.refaulted_at = now;
  }
  return guarded.dirty.units > LEAST_ALLOWANCE + guarded.extra_allowance;
}

static bool exceeds_lock_limit(size_t units) {
  struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
  MP_SYSTEM(prlimit64, 0, RLIMIT_MEMLOCK, NULL, &limit);
  return units * MP_UNIT_SIZE > limit.rlim_cur;
}

static bool lock_units(const struct mp_span *first, size_t units, int flags) {
  return !MP_SYSTEM(mlock2, address_of(first), units * MP_UNIT_SIZE,
                    flags & MCL_ONFAULT ? MLOCK_ONFAULT : 0);
}

// Our heap is larger than the program's own would be. So failing to lock a span fails the
// allocation only if the span alone exceeds the limit.
static bool lock_if_wanted(const struct mp_span *span, size_t units) {
  const int flags = MP_LOAD(lock_flags);
  return MP_LIKELY(!(flags & MCL_FUTURE)) || lock_units(span, units, flags) ||
         !exceeds_lock_limit(units);
}

void mp_spans_lock(int flags) {
  MP_STORE(lock_flags, flags);
  for (size_t index = 0; flags & MCL_CURRENT && index < mp_spans_end(); index++) {
    const struct mp_span *span = mp_heap_layout.spans + index;
    if (MP_LOAD(span->state) > MP_SPAN_CLEAN)
      lock_units(span, MP_LOAD(span->units), flags);
  }
}

// The heap was reserved at start-up, so the kernel does not check RLIMIT_AS as it grows, and we
// must. Small blocks take up to twice the space of glibc's and each size starts a slab, so they are
// charged less.
static bool fits_address_limit(size_t new_units) {
  const size_t size = mp_spans_usage().used + new_units * MP_UNIT_SIZE;
  const size_t charged = new_units > 1 ? size : mp_excess(size / 2, UNCHARGED_SLABS);
  return !charged || mp_map_has_address_space(charged);
}

static bool is_grantable(size_t units, size_t new_units) {
  return units < UNIT_COUNT &&
         (units < OVERCOMMIT_CHECK_UNITS || mp_map_would_succeed(units * MP_UNIT_SIZE)) &&
         (!mp_address_space_is_limited() || fits_address_limit(new_units));
}

struct mp_span *mp_span_take(size_t units, size_t alignment) {
  size_t slack = alignment > MP_UNIT_SIZE ? UNITS(alignment) - 1 : 0;
  if (!is_grantable(units + slack, units))
    return NULL;
  bool locked = enter();
  struct mp_span *span = locked ? take_free(MP_SPAN_DIRTY, units + slack) : NULL;
  enum mp_span_state state = span ? MP_SPAN_DIRTY : MP_SPAN_CLEAN;
  if (!span && locked) {
    span = take_free(MP_SPAN_CLEAN, units + slack);
    note_clean_use(units);
  }
  if (!span)
    span = take_fresh(units + slack, NULL);
  if (span) {
    size_t before = UNITS(mp_round_up(address_of(span), alignment) - address_of(span));
    span += before;
    if (locked) {
      add_free(span - before, before, state);
      add_free(span + units, slack - before, state);
    }
    span->start = address_of(span);
    span->records = (struct mp_record *)(mp_heap_layout.records + records_size(index_of(span)));
    span->units = (uint32_t)units;
    span->was_clean = state == MP_SPAN_CLEAN;
  }
  if (locked) {
    stay_below_high_water();
    leave();
  }
  if (span && !lock_if_wanted(span, units)) {
    mp_span_release(span);
    return NULL;
  }
  return span;
}

bool mp_span_extend(struct mp_span *span, size_t units) {
  if (!is_grantable(units, units - span->units) || !enter())
    return false;
  struct mp_span *after = span + span->units;
  size_t more = units - span->units;
  bool extended =
      (is_free(after, MP_SPAN_DIRTY) || is_free(after, MP_SPAN_CLEAN)) && after->units >= more;
  if (extended)
    split_free(after, more);
  else
    extended = take_fresh(more, after);
  if (extended && !lock_if_wanted(span, units)) {
    add_free(after, more, MP_SPAN_DIRTY);
    extended = false;
  }
  if (extended)
    span->units = (uint32_t)units;
  leave();
  return extended;
}

void mp_span_release(struct mp_span *span) {
  MP_STORE(span->capacity, 0);
  MP_STORE(span->state, MP_SPAN_NONE);
  if (MP_UNLIKELY(MP_LOAD(lock_flags)))
    MP_SYSTEM(munlock, address_of(span), span->units * MP_UNIT_SIZE);
  if (!enter())
    return;
  add_free(span, span->units, MP_SPAN_DIRTY);
  if (over_allowance())
    discard_all_dirty();
  leave();
}

bool mp_spans_trim(void) {
  if (!enter())
    return false;
  bool any = guarded.dirty.units;
  discard_all_dirty();
  leave();
  return any;
}

struct mp_store_place mp_store_place(void) {
  return (struct mp_store_place){MP_SLAB_HEAP,
                                 .slabs = {(uintptr_t)&mp_heap_layout, (uintptr_t)&end_of_used}};
}

size_t mp_spans_end(void) { return MP_LOAD(end_of_used); }

struct mp_span_usage mp_spans_usage(void) {
  size_t dirty = MP_LOAD(guarded.dirty.units), clean = MP_LOAD(guarded.clean.units);
  size_t used = mp_excess(mp_spans_end(), MP_FIRST_UNIT + dirty + clean);
  return (struct mp_span_usage){used * MP_UNIT_SIZE, dirty * MP_UNIT_SIZE, clean * MP_UNIT_SIZE,
                                MP_LOAD(commits), MP_LOAD(guarded.discards)};
}

bool mp_spans_start(unsigned step_bits) {
  mp_heap_layout.step_bits = step_bits;
  mp_heap_layout.records_per_unit = MP_UNIT_SIZE >> step_bits;
  mp_heap_layout.records = mp_map(records_size(UNIT_COUNT), "memprof records", MP_MAP_SPARSE);
  mp_heap_layout.spans =
      mp_map(UNIT_COUNT * sizeof(struct mp_span), "memprof spans", MP_MAP_SPARSE);
  void *blocks = mp_map(MP_HEAP_CAPACITY + MP_UNIT_SIZE, "memprof heap", MP_MAP_INACCESSIBLE);
  if (!blocks || !mp_heap_layout.records || !mp_heap_layout.spans)
    return false;
  mp_heap_layout.blocks =
      (struct mp_range){mp_round_up((uintptr_t)blocks, MP_UNIT_SIZE), MP_HEAP_CAPACITY};
  return true;
}

void mp_spans_after_fork(void) {
  mp_heap_layout.fork_depth++;
  lock_flags = 0;
  if (holding_lock || !mp_lock_is_held(&lock))
    return;
  uint32_t generation = guarded.generation + 1;
  mp_fill(&guarded, 0, sizeof guarded);
  guarded.generation = generation;
  lock = (struct mp_lock){0};
}
