#include "recorder/stack_entries.h"

#include "base/bytes.h"

enum {
  WORD = sizeof(uint64_t),
  SHORT_DEPTH = 4,          // The frames that a stack keeps beyond the limit.
  SHORT_STACKS_DIVISOR = 4, // Shortened stacks may add a quarter to the limit.
  // Entries for a stack's further thread names are limited to this many, plus one for each stack.
  FURTHER_ENTRY_ALLOWANCE = 1 << 15,
};

// A position in a hash trie. `turns` has the hash bits that choose the rest of the path.
struct search {
  mp_ref *link;
  uint64_t turns;
  mp_ref found;
};

MP_INLINE struct search search_from(const struct mp_ledger *ledger, mp_ref *roots,
                                    unsigned most_bits, uint64_t hash) {
  const unsigned root_bits = most_bits - ledger->spared_root_bits;
  return (struct search){&roots[hash >> (64 - root_bits)], hash << root_bits, 0};
}

// Descends to the node whose `size` bytes after its links equal `key`, or else to an empty link.
MP_INLINE bool find(const struct mp_ledger *ledger, struct search *search, const void *key,
                    size_t size, bool is_entry) {
  for (; (search->found = MP_ACQUIRE(*search->link)); search->turns <<= 1) {
    struct mp_branching *entry = mp_ledger_at(&ledger->view, search->found);
    if (is_entry) // The allocation is about to write these.
      __builtin_prefetch(&((struct mp_stack_entry *)entry)->tally.live_blocks),
          __builtin_prefetch(&((struct mp_stack_entry *)entry)->tally.max_size);
    uint64_t difference = 0;
    for (size_t index = 0; index < size / WORD; index++)
      difference |= ((const uint64_t *)(entry + 1))[index] ^ ((const uint64_t *)key)[index];
    if (!difference)
      return true;
    search->link = &entry->children[search->turns >> 63];
  }
  return false;
}

// Returns `added`, or the equal node that another thread linked first.
MP_INLINE mp_ref link_in(const struct mp_ledger *ledger, struct search *search, const void *key,
                         size_t size, mp_ref added) {
  while (added && !MP_COMPARE_EXCHANGE(*search->link, search->found, added))
    if (find(ledger, search, key, size, false))
      return search->found;
  return added;
}

MP_INLINE mp_ref intern(struct mp_entry_maker *maker, struct search search, const void *key,
                        size_t size) {
  if (find(maker->ledger, &search, key, size, false))
    return search.found;
  mp_ref added =
      mp_ledger_take(maker->ledger, &maker->buffer, sizeof(struct mp_branching) + size, WORD);
  if (added)
    __builtin_memcpy((struct mp_branching *)mp_ledger_at(&maker->ledger->view, added) + 1, key,
                     size);
  return link_in(maker->ledger, &search, key, size, added);
}

static struct search search_for_frame(struct mp_ledger *ledger, uint64_t frame) {
  return search_from(ledger, ledger->frame_roots, MP_FRAME_ROOT_BITS, frame * MP_HASH_MULTIPLIER);
}

static bool intern_frames(struct mp_entry_maker *maker, const uint64_t *frames, size_t count,
                          mp_ref *refs) {
  for (size_t index = 0; index < count; index++)
    if (!(refs[index] =
              intern(maker, search_for_frame(maker->ledger, frames[index]), &frames[index], WORD)))
      return false;
  return true;
}

// The frames of chunk `number`, counted from the outermost chunk.
static const uint64_t *frames_of_chunk(const struct mp_trace *trace, size_t number) {
  return trace->frames + trace->depth - (number + 1) * MP_CHUNK_FRAMES;
}

MP_INLINE bool is_known(const struct mp_known_chunk *chunk, const uint64_t *frames) {
  uint64_t difference = 0;
  for (size_t index = 0; index < MP_CHUNK_FRAMES; index++)
    difference |= chunk->frames[index] ^ frames[index];
  return !difference;
}

// Each search would stall on two cache misses. So compute all hashes first, and prefetch their
// nodes.
static bool intern_chunks(struct mp_entry_maker *maker, const struct mp_trace *trace,
                          mp_ref *outer) {
  struct mp_ledger *ledger = maker->ledger;
  struct mp_last_chunks *last = maker->last;
  const size_t count = (trace->depth - mp_inner_depth(trace->depth)) / MP_CHUNK_FRAMES;
  uint64_t hashes[MP_DEPTH_LIMIT / MP_CHUNK_FRAMES], hash = 0;
  size_t shared = 0;
  while (last && shared < mp_min(count, last->count) &&
         is_known(&last->chunks[shared], frames_of_chunk(trace, shared))) {
    hash = last->chunks[shared].hash;
    *outer = last->chunks[shared++].ref;
  }
  for (size_t number = shared; number < count; number++) {
    for (const uint64_t *first = frames_of_chunk(trace, number), *frame = first;
         frame < first + MP_CHUNK_FRAMES; frame++) {
      hash = mp_hash_word(hash, *frame);
      __builtin_prefetch(
          mp_ledger_at(&ledger->view, MP_LOAD(*search_for_frame(ledger, *frame).link)));
    }
    __builtin_prefetch(
        search_from(ledger, ledger->chunk_roots, MP_CHUNK_ROOT_BITS, hashes[number] = hash).link);
  }
  for (size_t number = shared; number < count; number++)
    __builtin_prefetch(mp_ledger_at(
        &ledger->view,
        MP_LOAD(
            *search_from(ledger, ledger->chunk_roots, MP_CHUNK_ROOT_BITS, hashes[number]).link)));
  for (size_t number = shared; number < count; number++) {
    union {
      mp_ref refs[1 + MP_CHUNK_FRAMES];
      uint64_t words[(1 + MP_CHUNK_FRAMES) / 2];
    } key = {{*outer}};
    if (!intern_frames(maker, frames_of_chunk(trace, number), MP_CHUNK_FRAMES, key.refs + 1) ||
        !(*outer = intern(
              maker, search_from(ledger, ledger->chunk_roots, MP_CHUNK_ROOT_BITS, hashes[number]),
              &key, sizeof key)))
      return false;
    if (last) {
      __builtin_memcpy(last->chunks[number].frames, frames_of_chunk(trace, number),
                       sizeof last->chunks->frames);
      last->chunks[number].hash = hashes[number];
      last->chunks[number].ref = *outer;
      last->count = number + 1;
    }
  }
  return true;
}

static uint32_t entry_count(const struct mp_ledger *ledger, mp_ref newest) {
  return newest ? ((const struct mp_stack_entry *)mp_ledger_at(&ledger->view, newest))->number : 0;
}

static struct mp_heap_totals *heap_of(const struct mp_entry_maker *maker) {
  const struct mp_ledger_view *view = &maker->ledger->view;
  return maker->pool ? mp_ledger_at(view, maker->pool) : &view->header->malloc;
}

static size_t stack_count(const struct mp_entry_maker *maker) {
  const uint32_t further = MP_LOAD(heap_of(maker)->further_entries);
  return mp_excess(entry_count(maker->ledger, MP_ACQUIRE(heap_of(maker)->newest_entry)), further);
}

// Clears a new entry's tally, numbers the entry, and adds it to the heap's list.
static void list_entry(const struct mp_entry_maker *maker, struct mp_stack_entry *entry,
                       mp_ref ref) {
  mp_tally_clear(&entry->tally, maker->ledger->view.counting);
  entry->older = MP_ACQUIRE(heap_of(maker)->newest_entry);
  do
    entry->number = entry_count(maker->ledger, entry->older) + 1;
  while (!MP_COMPARE_EXCHANGE(heap_of(maker)->newest_entry, entry->older, ref));
  if (entry->first_number)
    MP_FETCH_ADD(heap_of(maker)->further_entries, 1);
}

// `first` is the same stack's entry for its first thread name, or NULL if this is that entry.
static mp_ref make_entry(struct mp_entry_maker *maker, const struct mp_trace *trace, uint64_t hash,
                         uint16_t thread_name, const struct mp_stack_entry *first) {
  struct mp_ledger *ledger = maker->ledger;
  const size_t inner_depth = mp_inner_depth(trace->depth), words = (inner_depth + 1) / 2;
  mp_ref inner[2 * MP_CHUNK_FRAMES], outer = 0, ref;
  mp_ledger_list_modules(ledger, &maker->buffer);
  if (!intern_chunks(maker, trace, &outer) ||
      !intern_frames(maker, trace->frames, inner_depth, inner) ||
      !(ref = mp_ledger_take(ledger, &maker->buffer,
                             words * WORD + MP_WITH_TALLY(struct mp_stack_entry, &ledger->view),
                             WORD)))
    return 0;
  mp_move(mp_ledger_at(&ledger->view, ref), inner, inner_depth * sizeof *inner);
  ref += (mp_ref)words;
  struct mp_stack_entry *entry = mp_ledger_at(&ledger->view, ref);
  entry->hash = hash;
  entry->owner = maker->totals;
  entry->outer = outer;
  entry->first_number = first ? first->number : 0;
  entry->thread_name = thread_name;
  entry->depth = (uint8_t)trace->depth;
  entry->flags = (uint8_t)trace->flags;
  list_entry(maker, entry, ref);
  return ref;
}

// Name 0 finds the stack's first entry, whichever thread name it has. Returns 0 if there is no
// entry and the limit forbids making one.
MP_INLINE mp_ref entry_named(struct mp_entry_maker *maker, const struct mp_trace *trace,
                             uint16_t name, const struct mp_stack_entry *first, size_t made,
                             size_t limit) {
  const uint64_t salt = ((uint64_t)maker->pool << 16 | name) * MP_HASH_MULTIPLIER,
                 hash = trace->hash[0] ^ salt;
  struct search search = search_from(maker->ledger, maker->ledger->entry_roots, MP_ENTRY_ROOT_BITS,
                                     trace->hash[1] ^ salt);
  if (MP_LIKELY(find(maker->ledger, &search, &hash, WORD, true)))
    return search.found;
  if ((first ? made : stack_count(maker)) >= limit)
    return 0;
  return link_in(maker->ledger, &search, &hash, WORD,
                 make_entry(maker, trace, hash, name ?: maker->thread_name, first));
}

MP_NOINLINE static mp_ref further_entry(struct mp_entry_maker *maker, const struct mp_trace *trace,
                                        const struct mp_stack_entry *first) {
  const size_t made = mp_excess(MP_LOAD(heap_of(maker)->further_entries),
                                maker->pool ? 0 : MP_LOAD(maker->ledger->scoped_entries));
  return entry_named(maker, trace, maker->thread_name, first, made,
                     FURTHER_ENTRY_ALLOWANCE + stack_count(maker))
             ?: entry_named(maker, trace, MP_OTHER_THREADS, first, made, SIZE_MAX);
}

MP_INLINE mp_ref entry_within(struct mp_entry_maker *maker, const struct mp_trace *trace,
                              size_t limit) {
  const mp_ref ref = entry_named(maker, trace, 0, NULL, 0, limit);
  const struct mp_stack_entry *entry = mp_ledger_at(&maker->ledger->view, ref);
  return MP_LIKELY(!ref || entry->thread_name == maker->thread_name)
             ? ref
             : further_entry(maker, trace, entry);
}

MP_NOINLINE static mp_ref shortened_entry(struct mp_entry_maker *maker, const uint64_t *frames,
                                          size_t depth, size_t limit) {
  uint64_t kept[SHORT_DEPTH + 1];
  mp_move(kept, frames, depth * sizeof *kept);
  const struct mp_trace trace = mp_trace_of(kept, depth, MEMPROF_STACK_TOO_MANY);
  return entry_within(maker, &trace, limit);
}

static const uint64_t no_frame = MP_GENERATED_TAG;

MP_COLD static mp_ref last_resort(const struct mp_entry_maker *maker) {
  struct mp_ledger *ledger = maker->ledger;
  if (!MP_EXCHANGE(ledger->is_last_resort_claimed, true)) {
    struct mp_entry_maker last = {.ledger = ledger,
                                  .buffer = ledger->last_resort_buffer,
                                  .totals = maker->totals,
                                  .thread_name = MP_OTHER_THREADS};
    MP_RELEASE(ledger->last_resort, shortened_entry(&last, &no_frame, 1, SIZE_MAX));
  }
  return MP_ACQUIRE(ledger->last_resort);
}

mp_ref mp_stack_entry_for(struct mp_entry_maker *maker, const struct mp_trace *trace,
                          size_t stack_limit) {
  return entry_within(maker, trace, stack_limit)
             ?: shortened_entry(maker, trace->frames, mp_min(trace->depth, SHORT_DEPTH),
                              stack_limit + stack_limit / SHORT_STACKS_DIVISOR)
             ?: shortened_entry(maker, &no_frame, 1, SIZE_MAX)
             ?: maker->pool ? 0 : last_resort(maker);
}

// Begins the search for a scoped entry, and sets `*hash` to that entry's.
MP_INLINE struct search search_in_scopes(struct mp_ledger *ledger, mp_ref unscoped, uint64_t nodes,
                                         uint64_t *hash) {
  const struct mp_stack_entry *original = mp_ledger_at(&ledger->view, unscoped);
  *hash = mp_hash_word(original->hash, nodes);
  return search_from(ledger, ledger->entry_roots, MP_ENTRY_ROOT_BITS,
                     mp_hash_word(nodes * MP_HASH_MULTIPLIER, unscoped));
}

mp_ref mp_scoped_entry_find(struct mp_ledger *ledger, mp_ref unscoped, uint64_t nodes) {
  uint64_t hash;
  struct search search = search_in_scopes(ledger, unscoped, nodes, &hash);
  return find(ledger, &search, &hash, WORD, true) ? search.found : 0;
}

mp_ref mp_scoped_entry_add(struct mp_entry_maker *maker, mp_ref unscoped, uint64_t nodes,
                           mp_ref scoped) {
  struct mp_ledger *ledger = maker->ledger;
  const struct mp_stack_entry *original = mp_ledger_at(&ledger->view, unscoped);
  const mp_ref words = (mp_ref)(mp_inner_depth(original->depth) + 1) / 2;
  uint64_t hash;
  struct search search = search_in_scopes(ledger, unscoped, nodes, &hash);
  if (find(ledger, &search, &hash, WORD, false))
    return search.found;
  mp_ref ref = mp_ledger_take(
      ledger, &maker->buffer,
      (size_t)words * WORD + MP_WITH_TALLY(struct mp_stack_entry, &ledger->view), WORD);
  if (!ref)
    return 0;
  mp_move(mp_ledger_at(&ledger->view, ref), mp_ledger_at(&ledger->view, unscoped - words),
          (size_t)words * WORD);
  struct mp_stack_entry *entry = mp_ledger_at(&ledger->view, ref += words);
  entry->hash = hash;
  entry->owner = maker->totals;
  entry->outer = original->outer;
  entry->first_number = original->first_number ?: original->number;
  entry->thread_name = original->thread_name;
  entry->depth = original->depth;
  entry->flags = original->flags;
  entry->scoped = scoped;
  MP_FETCH_ADD(ledger->scoped_entries, 1);
  list_entry(maker, entry, ref);
  return link_in(ledger, &search, &hash, WORD, ref);
}
