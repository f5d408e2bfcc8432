#include "blocks/slab_heap.h"

_Static_assert(MP_SLAB_BLOCK_MAX < MP_RECORD_SIZE_MAX, "a record holds the size of a slab block");

#define CARVE_SIZE (8 * MP_KIB)
// A slab of large blocks gets several units, so that little of it is left over.
enum { LEAST_BLOCKS_PER_SLAB = 4 };
// A stale pointer to a large block or a span has the address of the first block of any slab that is
// made there later, and would hide that block from the leak scan. So a slab leaves its first block
// unused if it has at least this many, which costs at most 1/32 of it.
enum { LEAST_BLOCKS_TO_SKIP_FIRST = 32 };

// An outbox is sent when it holds 64 small blocks, or fewer large ones.
#define OUTBOX_WEIGHT (128 * MP_KIB)
#define BLOCK_WEIGHT (OUTBOX_WEIGHT / 64)

static size_t units_for(size_t size) { return (size - 1) / MP_UNIT_SIZE + 1; }

static void set_leads(struct mp_span *slab, bool in_use) {
  for (uint32_t unit = 1; unit < slab->units; unit++)
    slab[unit].lead = in_use ? unit : 0;
}

static struct mp_span *make_slab(struct mp_heap_cache *cache, size_t size_class) {
  size_t block_size = mp_size_of_class(size_class, mp_heap_layout.step_bits);
  struct mp_span *slab = mp_span_take(units_for(LEAST_BLOCKS_PER_SLAB * block_size), 1);
  if (!slab)
    return NULL;
  set_leads(slab, true);
  slab->owner = cache;
  slab->block_size = (uint32_t)block_size;
  slab->reciprocal = (((uint64_t)1 << MP_RECIPROCAL_BITS) - 1) / block_size + 1;
  slab->size_class = (uint8_t)size_class;
  slab->free_records = NULL;
  const uint32_t capacity = (uint32_t)(slab->units * MP_UNIT_SIZE / block_size);
  slab->used = 0;
  slab->carved = capacity >= LEAST_BLOCKS_TO_SKIP_FIRST;
  slab->is_full = false;
  MP_STORE(slab->state, MP_SPAN_SLAB);
  MP_RELEASE(slab->capacity, capacity);
  return slab;
}

static void release_slab(struct mp_span *slab) {
  set_leads(slab, false);
  mp_span_release(slab);
}

// Puts the next blocks on the empty free list, a few pages at a time so that the rest stay unused.
static void carve(struct mp_span *slab) {
  size_t count = mp_min(CARVE_SIZE / slab->block_size + 1, slab->capacity - slab->carved);
  struct mp_record *record = slab->free_records = slab->records + slab->carved;
  for (size_t linked = 1; linked < count; linked++, record++)
    MP_STORE(record->next_free, record + 1);
  MP_STORE(record->next_free, NULL);
  slab->carved += (uint32_t)count;
}

void mp_heap_refile(struct mp_heap_cache *cache, struct mp_span *slab) {
  struct mp_heap_bin *bin = &cache->bins[slab->size_class];
  if (slab->is_full) {
    slab->is_full = false;
    mp_span_list_append(&bin->partial, slab);
  }
  // Keep the only spare slab, or a heap that hovers at a slab's edge would keep taking the lock.
  if (!slab->used && slab->next != slab) {
    mp_span_list_remove(&bin->partial, slab);
    release_slab(slab);
  }
}

static void collect_inbox(struct mp_heap_cache *cache) {
  if (!MP_LOAD(cache->inbox))
    return;
  const unsigned unit_bits = mp_log2(mp_heap_layout.records_per_unit * sizeof(struct mp_record));
  for (struct mp_record *record = MP_EXCHANGE(cache->inbox, NULL), *next; record; record = next) {
    next = record->next_free;
    // All of a slab's records lie in the table space of its first unit.
    size_t unit = (size_t)((char *)record - mp_heap_layout.records) >> unit_bits;
    mp_heap_release_own(cache, &mp_heap_layout.spans[unit], record);
  }
}

// Notes that the span may have blocks from after the last fork.
static void note_use(struct mp_span *span) {
  if (span && MP_LOAD(span->fork_depth) != mp_heap_layout.fork_depth)
    MP_STORE(span->fork_depth, mp_heap_layout.fork_depth);
}

bool mp_heap_is_inherited(const struct mp_span *span) {
  const struct mp_heap_cache *owner = MP_LOAD(span->owner);
  return MP_LOAD(span->fork_depth) != mp_heap_layout.fork_depth &&
         !(owner && MP_LOAD(owner->bins[span->size_class].current) == span);
}

struct mp_span *mp_heap_refill(struct mp_heap_cache *cache, size_t size_class) {
  struct mp_heap_bin *bin = &cache->bins[size_class];
  collect_inbox(cache);
  struct mp_span *slab = bin->current;
  note_use(slab);
  if (slab && !slab->free_records && slab->carved == slab->capacity) {
    slab->is_full = true;
    slab = NULL;
  }
  if (!slab && bin->partial) {
    slab = bin->partial;
    mp_span_list_remove(&bin->partial, slab);
  }
  if (!slab)
    slab = make_slab(cache, size_class);
  if (slab && !slab->free_records)
    carve(slab);
  bin->current = slab;
  return slab;
}

struct mp_heap_block mp_heap_allocate(struct mp_heap_cache *cache, size_t size, size_t alignment) {
  if (cache && size <= MP_SLAB_BLOCK_MAX && alignment <= MP_SLAB_BLOCK_MAX)
    return mp_heap_allocate_small(cache, mp_round_up(size, alignment));
  struct mp_span *span = mp_span_take(units_for(size), alignment);
  if (!span)
    return (struct mp_heap_block){0, NULL, NULL};
  note_use(span);
  span->owner = NULL;
  span->reciprocal = span->block_size = 0;
  span->large_size = size;
  MP_STORE(span->state, MP_SPAN_LARGE);
  MP_RELEASE(span->capacity, 1);
  if (cache)
    cache->large_allocations++;
  return (struct mp_heap_block){span->start, span->records, span};
}

bool mp_heap_resize(struct mp_heap_block block, size_t size) {
  struct mp_span *span = block.span;
  note_use(span);
  if (span->state == MP_SPAN_SLAB)
    return size <= span->block_size && (size > span->block_size / 2 || !span->size_class);
  size_t units = units_for(size);
  if (size <= MP_SLAB_BLOCK_MAX || units <= span->units / 2 ||
      (units > span->units && !mp_span_extend(span, units)))
    return false;
  span->large_size = size;
  return true;
}

struct mp_heap_block mp_heap_block_around(uintptr_t address, struct mp_live_block *live) {
  const struct mp_heap_block none = {0, NULL, NULL};
  if (!mp_heap_holds((void *)address) ||
      mp_unit_of(address) >= mp_heap_layout.spans + mp_spans_end())
    return none;
  struct mp_span *span = mp_unit_of(address);
  while (span > mp_heap_layout.spans && span->state == MP_SPAN_NONE)
    span--;
  size_t offset = address - span->start;
  if (span->state < MP_SPAN_SLAB || offset >= span->units * MP_UNIT_SIZE)
    return none;
  struct mp_heap_block block = mp_heap_block_at(
      span->state == MP_SPAN_SLAB ? address - offset % span->block_size : span->start);
  return block.address && mp_heap_read(block, live) && address - block.address < live->size ? block
                                                                                            : none;
}

void mp_heap_trim(struct mp_heap_cache *cache) {
  collect_inbox(cache);
  for (struct mp_heap_bin *bin = cache->bins; bin < cache->bins + MP_SIZE_CLASSES; bin++) {
    if (bin->current && !bin->current->used) {
      release_slab(bin->current);
      bin->current = NULL;
    }
    // An empty slab stays on this list only if it was alone there, so only the first can be empty.
    struct mp_span *spare = bin->partial;
    if (spare && !spare->used) {
      mp_span_list_remove(&bin->partial, spare);
      release_slab(spare);
    }
  }
}

bool mp_heap_resume(void *cache) {
  bool parked = true;
  return MP_COMPARE_EXCHANGE(((struct mp_heap_cache *)cache)->parked, parked, false);
}

static void send(struct mp_heap_outbox *outbox) {
  struct mp_heap_cache *owner = outbox->owner;
  if (!outbox->first)
    return;
  MP_STORE(outbox->last->next_free, MP_LOAD(owner->inbox));
  while (!MP_COMPARE_EXCHANGE(owner->inbox, outbox->last->next_free, outbox->first)) {
  }
  outbox->first = NULL;
  outbox->weight = 0;
  // A cache without a thread would never collect, so the sender does it.
  if (MP_LOAD(owner->parked) && mp_heap_resume(owner)) {
    collect_inbox(owner);
    MP_RELEASE(owner->parked, true);
  }
}

void mp_heap_release_elsewhere(struct mp_heap_cache *cache, struct mp_span *span,
                               struct mp_record *record) {
  if (!span->owner) {
    mp_span_release(span);
    return;
  }
  struct mp_heap_outbox alone = {NULL, NULL, NULL, OUTBOX_WEIGHT}, *outbox = &alone;
  if (cache)
    outbox =
        &cache->outboxes[((uintptr_t)span->owner * MP_HASH_MULTIPLIER >> 48) % MP_HEAP_OUTBOXES];
  if (outbox->owner != span->owner) {
    send(outbox);
    outbox->owner = span->owner;
  }
  if (!outbox->first)
    outbox->last = record;
  MP_STORE(record->next_free, outbox->first);
  outbox->first = record;
  outbox->weight += BLOCK_WEIGHT + span->block_size;
  if (outbox->weight >= OUTBOX_WEIGHT)
    send(outbox);
}

void mp_heap_tidy(void *store) {
  struct mp_heap_cache *cache = store;
  for (size_t index = 0; index < MP_HEAP_OUTBOXES; index++)
    send(&cache->outboxes[index]);
  collect_inbox(cache);
}

void mp_heap_park(void *store, bool thread_has_ended) {
  struct mp_heap_cache *cache = store;
  mp_heap_tidy(cache);
  if (thread_has_ended)
    mp_heap_trim(cache);
  MP_RELEASE(cache->parked, true);
}
