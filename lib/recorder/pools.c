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

// The low bits of a pool's identity are the number of its name, and the rest is a serial number.
enum { NAME_BITS = 8 };
#define LARGEST_BLOCK ((size_t)1 << MP_ADDRESS_BITS)

// The state for writing the heap totals of one pool name.
struct pool_writer {
  struct mp_lock lock;
  struct mp_entry_maker maker;
  struct mp_heap_totals *heap;
  struct mp_thread_totals *totals;
  struct mp_pool_blocks blocks;
  struct mp_word_map entries; // The pool's stack entries, by the key of malloc's entry.
  struct mp_timeline timeline;
  uint64_t tick; // Counts the pool's allocations; see tally.h.
};

static struct mp_lock names_lock;
static char names[MP_POOL_CAPACITY][MP_POOL_NAME_SIZE];
static struct pool_writer *writers[MP_POOL_CAPACITY];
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

static struct pool_writer *make_writer(struct mp_ledger *ledger, size_t number) {
  struct pool_writer *writer = mp_map(sizeof *writer, "memprof pool", 0);
  struct mp_entry_maker maker = {.ledger = ledger};
  if (!writer ||
      !(maker.pool =
            mp_ledger_take(ledger, &maker.buffer, sizeof(struct mp_heap_totals), MP_CACHE_LINE)) ||
      !(maker.totals = mp_ledger_take(ledger, &maker.buffer, sizeof(struct mp_thread_totals),
                                      MP_CACHE_LINE))) {
    mp_unmap(writer, sizeof *writer);
    return NULL;
  }
  writer->maker = maker;
  writer->heap = mp_ledger_at(&ledger->view, maker.pool);
  writer->totals = mp_ledger_at(&ledger->view, maker.totals);
  writer->heap->newest_thread_totals = maker.totals;
  mp_move(writer->heap->name, names[number], MP_POOL_NAME_SIZE);
  MP_FETCH_ADD(ledger->workspace, sizeof(struct mp_snapshot));
  MP_RELEASE(ledger->view.header->pools[number], maker.pool);
  return writer;
}

static struct pool_writer *writer_for(struct mp_ledger *ledger, uint64_t identity) {
  const size_t number = identity % (1 << NAME_BITS);
  if (number >= MP_ACQUIRE(name_count))
    return NULL;
  if (MP_UNLIKELY(!MP_ACQUIRE(writers[number]))) {
    mp_lock_acquire(&names_lock);
    MP_RELEASE(writers[number], writers[number] ?: make_writer(ledger, number));
    mp_lock_release(&names_lock);
  }
  return writers[number];
}

// Returns the pool's entry for a stack, or 0 when out of memory. `key` is that of the stack's entry
// in malloc's heap, which the stack cache finds quickly.
static mp_ref entry_for(struct pool_writer *writer, struct mp_thread *self, uint64_t key) {
  uint64_t *place = key == MP_NO_STACK_ENTRY
                        ? NULL
                        : mp_word_map_add(&writer->entries, key, 0, &writer->blocks.arena);
  if (!place || *place)
    return place ? (mp_ref)*place : 0;
  const struct mp_ledger_view *view = &writer->maker.ledger->view;
  const struct mp_stack_entry *entry = mp_ledger_at(view, (mp_ref)(key - self->first_key));
  mp_stack_entry_frames(view, (mp_ref)(key - self->first_key), entry->depth, self->walker.frames);
  const struct mp_trace trace = mp_trace_of(self->walker.frames, entry->depth, entry->flags);
  writer->maker.thread_name = entry->thread_name;
  return (mp_ref)(*place =
                      mp_stack_entry_for(&writer->maker, &trace, mp_recorder_settings.stack_limit));
}

static struct mp_tally *settled_tally(const struct pool_writer *writer, uint64_t key) {
  const struct mp_ledger *ledger = writer->maker.ledger;
  struct mp_stack_entry *entry = mp_ledger_at(&ledger->view, (mp_ref)(key - ledger->first_key));
  mp_tally_settle(&entry->tally, writer->heap->peak_tracker.peak);
  return &entry->tally;
}

// Records a free, of any block if `address` is 0. Returns the block's size, or 0 if there is none.
static uint64_t release(struct pool_writer *writer, uint64_t identity, uintptr_t address,
                        uint64_t now) {
  struct mp_live_block block;
  struct mp_peak_tracker *peak_tracker = &writer->heap->peak_tracker;
  if (!mp_pool_blocks_take(&writer->blocks, identity, address, &block))
    return 0;
  if (writer->totals->net > peak_tracker->peak) {
    peak_tracker->peak_time = writer->totals->allocated_at;
    MP_STORE(peak_tracker->peak, writer->totals->net);
  }
  MP_STORE(writer->totals->net, writer->totals->net - (int64_t)block.size);
  struct mp_tally *tally = settled_tally(writer, block.key);
  mp_tally_remove_block(tally, block.size, 1, writer->tick);
  tally->temporary_blocks += last_block.identity == identity && last_block.address == address;
  const struct mp_block_life life = mp_life_until(&block, now, mp_current_cpu());
  mp_tally_add_life(tally, &life, 1, MP_COUNTS_NOTHING);
  return block.size;
}

static void allocate(struct pool_writer *writer, struct mp_thread *self, uint64_t identity,
                     uintptr_t address, const struct mp_live_block *block, uint64_t old_size) {
  writer->heap->misuses += release(writer, identity, address, block->time) != 0;
  const mp_ref entry = entry_for(writer, self, block->key);
  const uint64_t key = self->first_key + entry;
  if (!entry ||
      !mp_pool_blocks_insert(&writer->blocks, identity, address,
                             (struct mp_pool_block){key, block->size, block->time, block->cpu})) {
    writer->heap->unrecorded_blocks++;
    writer->heap->unrecorded_bytes += block->size;
    return;
  }
  struct mp_tally *tally = settled_tally(writer, key);
  mp_count_size(&writer->maker, tally, block->size, 1);
  mp_tally_add_block(tally, block->size, 1);
  mp_tally_note_tick(tally, 1, ++writer->tick); // The lock orders all threads, so one clock serves.
  if (old_size && old_size < block->size) {
    tally->regrown_blocks++;
    tally->regrown_bytes += (int64_t)old_size;
  }
  writer->totals->allocated_at = block->time;
  MP_STORE(writer->totals->net, writer->totals->net + (int64_t)block->size);
  mp_timeline_nominate(writer->maker.ledger, &writer->timeline, key);
  last_block = (__typeof__(last_block)){identity, address};
}

struct pool_call {
  struct mp_thread *self;
  struct pool_writer *writer;
  uint64_t identity;
};

// Enters the recorder and locks the pool's writer. Returns false, holding neither, if nothing can
// be recorded.
static bool enter(struct pool_call *call, struct memprof_pool *pool) {
  if (!(call->self = mp_thread_enter(MP_TO_ALLOCATE)))
    return false;
  struct mp_ledger *ledger = call->self->maker.ledger;
  if (!is_inside && pool) {
    is_inside = true;
    MP_SIGNAL_FENCE();
    call->identity = identity_of(pool);
    if ((call->writer = writer_for(ledger, call->identity))) {
      mp_lock_acquire(&call->writer->lock);
      return true;
    }
    is_inside = false;
  }
  MP_FETCH_ADD(ledger->view.header->malloc.misuses, 1);
  mp_thread_leave(call->self);
  return false;
}

static void leave(struct pool_call call) {
  struct pool_writer *writer = call.writer;
  mp_timeline_note(writer->maker.ledger, writer->heap, &writer->timeline, call.self->clock.now,
                   (uint64_t)writer->totals->net, NULL);
  mp_lock_release(&writer->lock);
  MP_SIGNAL_FENCE();
  is_inside = false;
  mp_thread_leave(call.self);
}

void mp_pool_replace(struct memprof_pool *pool, const void *old, const void *block, size_t size,
                     struct mp_caller caller) {
  struct pool_call call;
  if ((!old && !block) || !enter(&call, pool))
    return;
  struct pool_writer *writer = call.writer;
  const uint64_t old_size =
      old ? release(writer, call.identity, (uintptr_t)old, call.self->clock.now) : 0;
  const bool may_be_inherited = call.identity % (1 << NAME_BITS) < inherited_names;
  writer->heap->misuses +=
      (old && !old_size && !may_be_inherited) || (block && size > LARGEST_BLOCK);
  if (block && size <= LARGEST_BLOCK) {
    const uint64_t key = mp_recorder_key_for(call.self, caller, true, MEMPROF_MAKER_UNKNOWN);
    const struct mp_live_block live =
        mp_recorder_describe_as(call.self, key, mp_max(size, 1), MP_UNWEIGHTED);
    allocate(writer, call.self, call.identity, (uintptr_t)block, &live, old_size);
  }
  leave(call);
}

void mp_pool_clear(struct memprof_pool *pool) {
  struct pool_call call;
  if (!enter(&call, pool))
    return;
  if (last_block.identity == call.identity) // By its address, so that it counts as temporary.
    release(call.writer, call.identity, last_block.address, call.self->clock.now);
  while (release(call.writer, call.identity, 0, call.self->clock.now)) {
  }
  leave(call);
}

void mp_pools_for_each_live(mp_block_visitor *visit, void *context) {
  for (size_t number = 0; number < MP_ACQUIRE(name_count); number++)
    if (MP_ACQUIRE(writers[number]))
      mp_pool_blocks_for_each(&writers[number]->blocks, visit, context);
}

void mp_pools_after_fork(void) {
  names_lock = (struct mp_lock){0};
  inherited_names = name_count;
  mp_fill(writers, 0, name_count * sizeof *writers);
}
