#include "recorder/extents.h"

#include "base/bytes.h"
#include "base/word_map.h"
#include "ledger/reading.h"
#include "ledger/snapshot_resident.h"
#include "recorder/recorder.h"
#include "recorder/watches.h"

enum { WORD = sizeof(uint64_t) };

static struct mp_own_extent *newest; // Linked with a releasing exchange, and read with acquire.
static struct mp_word_map mappers;   // By a stack entry's key, or by a hash of frames and name.
static struct mp_heap_size heap_at_fork;

struct mp_own_extent *mp_extents_newest(void) { return MP_ACQUIRE(newest); }

struct mp_own_extent *mp_extent_make(struct mp_thread *self, size_t size) {
  struct mp_own_extent *extent = mp_arena_take(&self->arena, size, WORD);
  if (extent)
    for (extent->older = MP_LOAD(newest); !MP_COMPARE_EXCHANGE(newest, extent->older, extent);) {
    }
  return extent;
}

static struct mp_own_mapper *find_mapper(uint64_t key) {
  const uint64_t *place = mp_word_map_find(&mappers, key);
  return place ? (struct mp_own_mapper *)*place : NULL;
}

static struct mp_own_mapper *keep_mapper(struct mp_thread *self, uint64_t key,
                                         struct mp_own_mapper *mapper) {
  const uint64_t *place = mp_word_map_add(&mappers, key, (uintptr_t)mapper, &self->arena);
  return place ? (struct mp_own_mapper *)*place : mapper;
}

static size_t mapper_size(size_t depth) {
  return sizeof(struct mp_own_mapper) + (depth + 1) * WORD;
}

// The stack gets an entry as if it had called malloc. An entry without blocks is left out of the
// profile.
struct mp_own_mapper *mp_mapper_for(struct mp_thread *self, struct mp_caller caller) {
  const uint64_t key = mp_recorder_key_for(self, caller, true, MEMPROF_MAKER_UNKNOWN);
  struct mp_own_mapper *mapper = find_mapper(key);
  if (mapper || key == MP_NO_STACK_ENTRY)
    return mapper;
  const struct mp_ledger_view *view = &self->maker.ledger->view;
  const mp_ref ref = (mp_ref)(key - self->first_key);
  const struct mp_stack_entry *entry = mp_ledger_at(view, ref);
  if (!(mapper = mp_arena_take(&self->arena, mapper_size(entry->depth), WORD)))
    return NULL;
  mapper->depth = entry->depth;
  mapper->flags = entry->flags;
  mp_move(mapper->thread_name, view->header->thread_names[entry->thread_name - 1],
          MP_THREAD_NAME_SIZE);
  mp_stack_entry_frames(view, ref, entry->depth, mapper->frames);
  MP_STORE(view->header->resident.has_mapped, true);
  return keep_mapper(self, key, mapper);
}

struct mp_own_mapper *mp_mapper_named(struct mp_thread *self, const struct mp_own_mapper *mapper,
                                      const char *name) {
  uint64_t key = mapper->flags;
  for (size_t index = 0; index < mapper->depth; index++)
    key = mp_hash_word(key, mapper->frames[index]);
  key = mp_hash_bytes(key, mapper->thread_name, MP_THREAD_NAME_SIZE);
  key = mp_hash_bytes(key, name, mp_text_length(name));
  key |= ~(UINT64_MAX >> 1); // No stack entry has such a key.
  struct mp_own_mapper *named = find_mapper(key);
  if (named || !(named = mp_arena_take(&self->arena, mapper_size(mapper->depth), WORD)))
    return named;
  mp_move(named, mapper, mapper_size(mapper->depth));
  named->position = (struct mp_ledger_position){0, 0};
  mp_text_pad(named->name, sizeof named->name, name);
  return keep_mapper(self, key, named);
}

static mp_ref ref_in(const struct mp_ledger *ledger, struct mp_ledger_position position) {
  return position.first_key == ledger->first_key ? position.ref : 0;
}

static mp_ref publish_mapper(struct mp_entry_maker *maker, struct mp_own_mapper *own) {
  struct mp_ledger *ledger = maker->ledger;
  mp_ref ref = ref_in(ledger, own->position);
  if (ref)
    return ref;
  struct mp_entry_maker named = *maker;
  named.thread_name = mp_ledger_name_thread(ledger, own->thread_name);
  const struct mp_trace trace = mp_trace_of(own->frames, own->depth, own->flags);
  const mp_ref entry = mp_stack_entry_for(&named, &trace, mp_recorder_settings.stack_limit);
  maker->buffer = named.buffer;
  if (!entry || !(ref = mp_ledger_take(ledger, &maker->buffer, sizeof(struct mp_mapper), WORD)))
    return 0;
  struct mp_mapper *mapper = mp_ledger_at(&ledger->view, ref);
  mapper->entry = entry;
  mapper->is_named = *own->name != '\0';
  mp_move(mapper->name, own->name, sizeof mapper->name);
  MP_FETCH_ADD(ledger->workspace, MP_RESIDENT_STACK_WORKSPACE);
  mp_ledger_push(&ledger->view.header->resident.newest_mapper, &mapper->older, ref);
  own->position = (struct mp_ledger_position){ledger->first_key, ref};
  return ref;
}

void mp_mapper_note_aging(struct mp_entry_maker *maker, struct mp_own_mapper *mapper) {
  const mp_ref ref = publish_mapper(maker, mapper);
  if (ref)
    MP_STORE(((struct mp_mapper *)mp_ledger_at(&maker->ledger->view, ref))->is_aged, true);
}

void mp_extent_publish(struct mp_entry_maker *maker, struct mp_own_extent *own) {
  struct mp_ledger *ledger = maker->ledger;
  struct mp_resident *resident = &ledger->view.header->resident;
  const mp_ref known = ref_in(ledger, own->position);
  const mp_ref ref = known || !own->range.size
                         ? known
                         : mp_ledger_take(ledger, &maker->buffer, sizeof(struct mp_extent), WORD);
  if (!ref)
    return;
  struct mp_extent *extent = mp_ledger_at(&ledger->view, ref);
  if (!known) {
    own->position = (struct mp_ledger_position){ledger->first_key, ref};
    MP_FETCH_ADD(resident->extent_count, 1);
    mp_ledger_push(&resident->newest_extent, &extent->older, ref);
  }
  MP_STORE(extent->range.size, 0);
  MP_RELEASE(extent->range.start, own->range.start);
  MP_STORE(extent->part, own->part);
  MP_STORE(extent->probe_weight, own->probe_weight);
  MP_RELEASE(extent->mapper, own->mapper ? publish_mapper(maker, own->mapper) : 0);
  MP_RELEASE(extent->range.size, own->range.size);
}

void mp_extents_before_fork(const struct mp_ledger *ledger) {
  heap_at_fork = mp_heap_size_with_inherited(&ledger->view, &(size_t){SIZE_MAX});
}

void mp_extents_inherit(struct mp_ledger *ledger) {
  struct mp_entry_maker maker = {.ledger = ledger};
  mp_watches_announce(ledger);
  ledger->view.header->resident.inherited_bytes = heap_at_fork.bytes;
  ledger->view.header->resident.inherited_rounding = heap_at_fork.rounding;
  for (struct mp_own_extent *extent = mp_extents_newest(); extent; extent = extent->older)
    if (extent->range.size)
      mp_extent_publish(&maker, extent);
}
