#include "blocks/shared_records.h"

#include "base/lock_free_stack.h"
#include "os/mapping.h"

enum { CHUNK_RECORDS = 1 << MP_RECORD_CHUNK_BITS };

struct mp_record *mp_record_chunks[1 << (MP_RECORD_NUMBER_BITS - MP_RECORD_CHUNK_BITS)];

static size_t last_chunk; // Raised atomically.
static struct mp_lock_free_stack batches;

// Threads exchange batches of free records through a lock-free stack. A batch's link is the second
// word of its first record. The second word of its second record holds the number of the first.

static struct mp_record *second_of(const struct mp_record *first) {
  return mp_record_numbered((uint32_t)first->key_and_size);
}

static void set_batch_aside(struct mp_record_cache *cache) {
  if (cache->spare_batch) {
    struct mp_record *first = mp_record_numbered(cache->spare_batch);
    second_of(first)->time_and_cpu = cache->spare_batch;
    mp_lock_free_push(&batches, (struct mp_lock_free_link *)&first->next_free);
  }
  cache->spare_batch = cache->free;
  cache->free_count = 0;
}

static uint32_t pop_shared_batch(void) {
  const char *link = (const char *)mp_lock_free_pop(&batches);
  if (!link)
    return 0;
  const struct mp_record *first = (const void *)(link - offsetof(struct mp_record, next_free));
  return (uint32_t)second_of(first)->time_and_cpu;
}

static uint32_t make_batch(struct mp_record_cache *cache) {
  if (cache->next_unused % CHUNK_RECORDS == 0) {
    const size_t size = CHUNK_RECORDS * sizeof(struct mp_record);
    bool filled_one = cache->next_unused;
    struct mp_record *chunk = mp_map(size, "memprof records", filled_one ? MP_MAP_DENSE : 0);
    size_t number = chunk ? MP_FETCH_ADD(last_chunk, 1) + 1 : SIZE_MAX;
    if (number >= MP_COUNT(mp_record_chunks)) {
      mp_unmap(chunk, size);
      return 0;
    }
    MP_RELEASE(mp_record_chunks[number], chunk);
    cache->next_unused = (uint32_t)number * CHUNK_RECORDS;
  }
  uint32_t first = cache->next_unused;
  struct mp_record *records = mp_record_numbered(first);
  for (uint32_t index = 0; index < MP_RECORD_BATCH; index++)
    records[index].key_and_size = (uint32_t)(first + index + 1);
  cache->next_unused += MP_RECORD_BATCH;
  return first;
}

static bool refill(struct mp_record_cache *cache) {
  cache->free = cache->spare_batch ? cache->spare_batch : pop_shared_batch();
  cache->spare_batch = 0;
  if (!cache->free)
    cache->free = make_batch(cache);
  cache->free_count = cache->free ? MP_RECORD_BATCH : 0;
  return cache->free;
}

void mp_record_drop_users(struct mp_record_cache *cache, uint32_t number, uint64_t users) {
  struct mp_record *record = mp_record_numbered(number);
  if (MP_ACQUIRE(record->time_and_cpu) >> MP_USERS_SHIFT != users &&
      MP_FETCH_ADD(record->time_and_cpu, -users * MP_ONE_USER) >> MP_USERS_SHIFT != users)
    return;
  if (MP_UNLIKELY(cache->free_count == MP_RECORD_BATCH))
    set_batch_aside(cache);
  MP_STORE(record->key_and_size, cache->free);
  cache->free = number;
  cache->free_count++;
}

static uint32_t take_free(struct mp_record_cache *cache) {
  if (MP_UNLIKELY(!cache->free_count) && !refill(cache))
    return 0;
  const uint32_t number = cache->free;
  cache->free = (uint32_t)mp_record_numbered(number)->key_and_size;
  if (--cache->free_count)
    __builtin_prefetch(mp_record_numbered(cache->free), 1);
  return number;
}

// An open record that has no users is reused.
uint32_t mp_record_open(struct mp_record_cache *cache, struct mp_open_record *place,
                        uint64_t key_and_size, uint64_t time_and_cpu) {
  if (place->users)
    mp_record_drop_users(cache, place->number, MP_USERS_LIMIT - place->users);
  const uint32_t number = place->number && !place->users ? place->number : take_free(cache);
  if (MP_UNLIKELY(!number)) {
    *place = (struct mp_open_record){0, 0, 0, 0};
    return 0;
  }
  *place = (struct mp_open_record){key_and_size, time_and_cpu, number, 1};
  struct mp_record *record = mp_record_numbered(number);
  MP_STORE(record->time_and_cpu, time_and_cpu | MP_USERS_LIMIT * MP_ONE_USER);
  MP_RELEASE(record->key_and_size, key_and_size);
  return number;
}

void mp_shared_records_discard(void) {
  batches = (struct mp_lock_free_stack){0};
  for (size_t number = 1; number <= mp_min(last_chunk, MP_COUNT(mp_record_chunks) - 1); number++)
    if (mp_record_chunks[number])
      mp_map_discard(mp_record_chunks[number], CHUNK_RECORDS * sizeof(struct mp_record));
}
