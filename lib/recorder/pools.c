#include "recorder/pools.h"

#include "base/bytes.h"
#include "base/lock.h"
#include "base/word_map.h"
#include "ledger/reading.h"
#include "ledger/snapshot.h"
#include "os/mapping.h"
#include "recorder/pool_blocks.h"
#include "recorder/recorder.h"
#include "recorder/timeline.h"

// A pool's identity is a serial number, above the number of its name.
enum { NAME_BITS = 8 };
#define LARGEST_BLOCK ((size_t)1 << MP_ADDRESS_BITS)

// The writer of one name's book.
struct keeper {
  struct mp_lock lock;
  struct mp_entry_maker maker;
  struct mp_heap_totals *heap;
  struct mp_thread_totals *totals;
  struct mp_pool_blocks blocks;
  struct mp_word_map entries; // By the key that the stack has in malloc's book.
  struct mp_timeline timeline;
  uint64_t tick; // Counts the pool's allocations; see tally.h.
};

static struct mp_lock names_lock;
static char names[MP_POOL_CAPACITY][MP_POOL_NAME_SIZE];
static struct keeper *keepers[MP_POOL_CAPACITY];
static uint32_t name_count, inherited_names;
static uint64_t serials_used;
static MP_THREAD_LOCAL bool is_inside;
static MP_THREAD_LOCAL struct {
  uint64_t identity;
  uintptr_t address;
} last_block;

static size_t number_of_name(const char *name) {
  char wanted[MP_POOL_NAME_SIZE] = "";
  for (size_t index = 0; name && name[index] && index < sizeof wanted - 1; index++)
    wanted[index] = name[index];
  size_t number = 0;
  mp_lock_acquire(&names_lock);
  while (number < name_count && !mp_text_equal(names[number], wanted))
    number++;
  if (number == name_count && number < MP_POOL_CAPACITY && *wanted) {
    mp_move(names[number], wanted, sizeof wanted);
    MP_RELEASE(name_count, name_count + 1);
  }
  number = number < name_count ? number : MP_POOL_CAPACITY;
  mp_lock_release(&names_lock);
  return number;
}

static uint64_t identity_of(struct memprof_pool *pool) {
  unsigned long identity = MP_ACQUIRE(pool->identity);
  if (MP_LIKELY(identity))
    return identity;
  const uint64_t made =
      (MP_FETCH_ADD(serials_used, 1) + 1) << NAME_BITS | number_of_name(pool->name);
  return MP_COMPARE_EXCHANGE(pool->identity, identity, made) ? made : identity;
}

static struct keeper *make_keeper(struct mp_ledger *ledger, size_t number) {
  struct keeper *keeper = mp_map(sizeof *keeper, "memprof pool", 0);
  struct mp_entry_maker maker = {.ledger = ledger};
  if (!keeper ||
      !(maker.pool =
            mp_ledger_take(ledger, &maker.stock, sizeof(struct mp_heap_totals), MP_CACHE_LINE)) ||
      !(maker.totals =
            mp_ledger_take(ledger, &maker.stock, sizeof(struct mp_thread_totals), MP_CACHE_LINE))) {
    mp_unmap(keeper, sizeof *keeper);
    return NULL;
  }
  keeper->maker = maker;
  keeper->heap = mp_ledger_at(&ledger->view, maker.pool);
  keeper->totals = mp_ledger_at(&ledger->view, maker.totals);
  keeper->heap->newest_thread_totals = maker.totals;
  mp_move(keeper->heap->name, names[number], MP_POOL_NAME_SIZE);
  MP_FETCH_ADD(ledger->workspace, sizeof(struct mp_snapshot));
  MP_RELEASE(ledger->view.header->pools[number], maker.pool);
  return keeper;
}

static struct keeper *keeper_for(struct mp_ledger *ledger, uint64_t identity) {
  const size_t number = identity % (1 << NAME_BITS);
  if (number >= MP_ACQUIRE(name_count))
    return NULL;
  if (MP_UNLIKELY(!MP_ACQUIRE(keepers[number]))) {
    mp_lock_acquire(&names_lock);
    MP_RELEASE(keepers[number], keepers[number] ?: make_keeper(ledger, number));
    mp_lock_release(&names_lock);
  }
  return keepers[number];
}

// `key` is the stack's in malloc's book, where it is found quickly. Returns 0 when out of memory.
static mp_ref entry_for(struct keeper *keeper, struct mp_thread *self, uint64_t key) {
  uint64_t *place = key == MP_NO_STACK_ENTRY
                        ? NULL
                        : mp_word_map_add(&keeper->entries, key, 0, &keeper->blocks.arena);
  if (!place || *place)
    return place ? (mp_ref)*place : 0;
  const struct mp_ledger_view *view = &keeper->maker.ledger->view;
  const struct mp_stack_entry *entry = mp_ledger_at(view, (mp_ref)(key - self->first_key));
  mp_stack_entry_frames(view, (mp_ref)(key - self->first_key), entry->depth, self->walker.frames);
  const struct mp_trace trace = mp_trace_of(self->walker.frames, entry->depth, entry->flags);
  keeper->maker.thread_name = entry->thread_name;
  return (mp_ref)(*place =
                      mp_stack_entry_for(&keeper->maker, &trace, mp_recorder_settings.stack_limit));
}

static struct mp_tally *settled_tally(const struct keeper *keeper, uint64_t key) {
  const struct mp_ledger *ledger = keeper->maker.ledger;
  struct mp_stack_entry *entry = mp_ledger_at(&ledger->view, (mp_ref)(key - ledger->first_key));
  mp_tally_settle(&entry->tally, keeper->heap->peak_tracker.peak);
  return &entry->tally;
}

// Returns the block's size, or 0 if there is none. Address 0 stands for any.
static uint64_t release(struct keeper *keeper, uint64_t identity, uintptr_t address, uint64_t now) {
  struct mp_live_block block;
  struct mp_peak_tracker *peak_tracker = &keeper->heap->peak_tracker;
  if (!mp_pool_blocks_take(&keeper->blocks, identity, address, &block))
    return 0;
  if (keeper->totals->net > peak_tracker->peak) {
    peak_tracker->peak_time = keeper->totals->allocated_at;
    MP_STORE(peak_tracker->peak, keeper->totals->net);
  }
  MP_STORE(keeper->totals->net, keeper->totals->net - (int64_t)block.size);
  struct mp_tally *tally = settled_tally(keeper, block.key);
  mp_tally_remove_block(tally, block.size, 1, keeper->tick);
  tally->temporary_blocks += last_block.identity == identity && last_block.address == address;
  const struct mp_block_life life = mp_life_until(&block, now, mp_current_cpu());
  mp_tally_add_life(tally, &life, 1, MP_COUNTS_NOTHING);
  return block.size;
}

static void allocate(struct keeper *keeper, struct mp_thread *self, uint64_t identity,
                     uintptr_t address, const struct mp_live_block *block, uint64_t old_size) {
  keeper->heap->misuses += release(keeper, identity, address, block->time) != 0;
  const mp_ref entry = entry_for(keeper, self, block->key);
  const uint64_t key = self->first_key + entry;
  if (!entry ||
      !mp_pool_blocks_insert(&keeper->blocks, identity, address,
                             (struct mp_pool_block){key, block->size, block->time, block->cpu})) {
    keeper->heap->unrecorded_blocks++;
    keeper->heap->unrecorded_bytes += block->size;
    return;
  }
  struct mp_tally *tally = settled_tally(keeper, key);
  mp_tally_add_block(tally, block->size, 1);
  mp_tally_note_tick(tally, 1, ++keeper->tick); // The lock orders all threads, so one clock serves.
  if (old_size && old_size < block->size) {
    tally->regrown_blocks++;
    tally->regrown_bytes += (int64_t)old_size;
  }
  keeper->totals->allocated_at = block->time;
  MP_STORE(keeper->totals->net, keeper->totals->net + (int64_t)block->size);
  mp_timeline_nominate(keeper->maker.ledger, &keeper->timeline, key);
  last_block = (__typeof__(last_block)){identity, address};
}

struct visit {
  struct mp_thread *self;
  struct keeper *keeper;
  uint64_t identity;
};

// Returns false, having left again, if nothing can be recorded.
static bool enter(struct visit *visit, struct memprof_pool *pool) {
  if (!(visit->self = mp_thread_enter(MP_TO_ALLOCATE)))
    return false;
  struct mp_ledger *ledger = visit->self->maker.ledger;
  if (!is_inside && pool) {
    is_inside = true;
    MP_SIGNAL_FENCE();
    visit->identity = identity_of(pool);
    if ((visit->keeper = keeper_for(ledger, visit->identity))) {
      mp_lock_acquire(&visit->keeper->lock);
      return true;
    }
    is_inside = false;
  }
  MP_FETCH_ADD(ledger->view.header->malloc.misuses, 1);
  mp_thread_leave(visit->self);
  return false;
}

static void leave(struct visit visit) {
  struct keeper *keeper = visit.keeper;
  mp_timeline_note(keeper->maker.ledger, keeper->heap, &keeper->timeline, visit.self->clock.now,
                   (uint64_t)keeper->totals->net, NULL);
  mp_lock_release(&keeper->lock);
  MP_SIGNAL_FENCE();
  is_inside = false;
  mp_thread_leave(visit.self);
}

void mp_pool_replace(struct memprof_pool *pool, const void *old, const void *block, size_t size,
                     struct mp_caller caller) {
  struct visit visit;
  if ((!old && !block) || !enter(&visit, pool))
    return;
  struct keeper *keeper = visit.keeper;
  const uint64_t old_size =
      old ? release(keeper, visit.identity, (uintptr_t)old, visit.self->clock.now) : 0;
  const bool may_be_inherited = visit.identity % (1 << NAME_BITS) < inherited_names;
  keeper->heap->misuses +=
      (old && !old_size && !may_be_inherited) || (block && size > LARGEST_BLOCK);
  if (block && size <= LARGEST_BLOCK) {
    const struct mp_live_block live = mp_recorder_describe(visit.self, caller, mp_max(size, 1),
                                                           MP_UNWEIGHTED, MEMPROF_MAKER_UNKNOWN);
    allocate(keeper, visit.self, visit.identity, (uintptr_t)block, &live, old_size);
  }
  leave(visit);
}

void mp_pool_clear(struct memprof_pool *pool) {
  struct visit visit;
  if (!enter(&visit, pool))
    return;
  if (last_block.identity == visit.identity) // By its address, so that it counts as temporary.
    release(visit.keeper, visit.identity, last_block.address, visit.self->clock.now);
  while (release(visit.keeper, visit.identity, 0, visit.self->clock.now)) {
  }
  leave(visit);
}

void mp_pools_for_each_live(mp_block_visitor *visit, void *context) {
  for (size_t number = 0; number < MP_ACQUIRE(name_count); number++)
    if (MP_ACQUIRE(keepers[number]))
      mp_pool_blocks_for_each(&keepers[number]->blocks, visit, context);
}

void mp_pools_after_fork(void) {
  names_lock = (struct mp_lock){0};
  inherited_names = name_count;
  mp_fill(keepers, 0, name_count * sizeof *keepers);
}
