#include "recorder/watches.h"

#include "base/lock_free_stack.h"
#include "base/word_map.h"
#include "ledger/idle_layout.h"
#include "os/system_call.h"
#include "recorder/extents.h"

#include <sys/mman.h>

struct own_watch {
  struct mp_lock_free_link link; // First, for `spares`.
  struct own_watch *older;
  uintptr_t address;     // Of the block.
  struct mp_range pages; // Empty while it is spare.
  uint32_t usable_size, usual_size;
  struct mp_ledger_position position; // Of its mp_watch.
};

bool mp_watches_are_on;
static bool is_refused;
static struct mp_word_map by_address; // The own_watch of each block, or 0; see key_of().
static struct mp_word_map stacks;     // The reference to an mp_watched_stack, by its entry's key.
static struct mp_lock_free_stack spares;
static struct own_watch *newest; // Linked with a releasing exchange. Walks begin with acquire.
static uint32_t in_use;          // A count that needs no ordering.

uint32_t mp_watch_capacity(void) {
  const struct mp_ledger *ledger = mp_current_ledger();
  return ledger ? (uint32_t)mp_min(MP_LOAD(ledger->view.header->idle.capacity), MP_WATCH_LIMIT) : 0;
}

void mp_watches_start(bool is_allocator_supported) {
  if (!mp_watch_capacity())
    return;
  mp_watches_are_on = is_allocator_supported;
  is_refused = !is_allocator_supported;
  mp_watches_announce(mp_current_ledger());
}

void mp_watches_announce(struct mp_ledger *ledger) {
  struct mp_idle_list *list = &ledger->view.header->idle;
  MP_STORE(list->is_refused, is_refused);
  if (mp_watches_are_on)
    MP_STORE(list->flush_area, mp_ledger_take(ledger, &(struct mp_ledger_buffer){0, 0},
                                              MP_FLUSH_AREA_SIZE, sizeof(uint64_t)));
}

// Each time that the free watches halve, the bytes that one stands for rise fourfold. So each half
// covers twice as much heap as the one before. The weight is the inverse of the probability that
// held at the allocation (Horvitz-Thompson), which keeps sums unbiased.
uint64_t mp_watch_weight(size_t size, uint64_t weight, uint64_t interval, uint64_t random) {
  const uint64_t capacity = mp_watch_capacity(), left = mp_excess(capacity, MP_LOAD(in_use));
  if (!left)
    return 0;
  const unsigned halvings = (unsigned)(63 - __builtin_clzll(capacity / left));
  const double spacing = (double)interval * (double)((uint64_t)1 << 2 * halvings),
               ratio = spacing / ((double)mp_max(size, 1) * (double)weight);
  const uint64_t one_in = halvings && ratio > 1 ? (uint64_t)ratio : 1;
  // The high bits are the best mixed.
  return (mp_hash_word(mp_hash_word(0, random), 0) >> 24) % one_in ? 0 : weight * one_in;
}

// A block's first watched page. Keys are never removed, and there are far fewer pages than
// addresses.
static uint64_t key_of(uintptr_t address) { return mp_round_up(address, MP_PAGE_SIZE); }

// Returns the block's watch, or NULL. A block that is not watched may have the key of one that is.
static struct own_watch *watch_in(const uint64_t *place, uintptr_t address) {
  struct own_watch *own = place ? (struct own_watch *)MP_ACQUIRE(*place) : NULL;
  return own && MP_LOAD(own->address) == address ? own : NULL;
}

// Returns 0 when out of memory.
static mp_ref stack_for(struct mp_thread *self, uint64_t key) {
  struct mp_ledger *ledger = self->maker.ledger;
  const uint64_t *known = mp_word_map_find(&stacks, key);
  if (known)
    return (mp_ref)*known;
  const mp_ref ref = mp_ledger_take(ledger, &self->maker.buffer, sizeof(struct mp_watched_stack),
                                    sizeof(uint64_t));
  if (!ref)
    return 0;
  struct mp_watched_stack *stack = mp_ledger_at(&ledger->view, ref);
  stack->entry = (mp_ref)(key - self->first_key);
  mp_ledger_push(&ledger->view.header->idle.newest_stack, &stack->older, ref);
  mp_word_map_add(&stacks, key, ref, &self->arena);
  return ref;
}

// Returns NULL when out of memory.
static struct own_watch *take_spare(struct mp_thread *self) {
  struct own_watch *own = (struct own_watch *)mp_lock_free_pop(&spares);
  if (own || !(own = mp_arena_take(&self->arena, sizeof *own, MP_CACHE_LINE)))
    return own;
  for (own->older = MP_LOAD(newest); !MP_COMPARE_EXCHANGE(newest, own->older, own);) {
  }
  return own;
}

// The watch's record in the current ledger, or NULL if it has none there.
static struct mp_watch *listed(const struct mp_thread *self, const struct own_watch *own) {
  return own->position.ref && own->position.first_key == self->first_key
             ? mp_ledger_at(&self->maker.ledger->view, own->position.ref)
             : NULL;
}

// As listed(), but makes the record if need be. Returns NULL when out of memory.
static struct mp_watch *list(struct mp_thread *self, struct own_watch *own) {
  struct mp_ledger *ledger = self->maker.ledger;
  struct mp_watch *watch = listed(self, own);
  if (watch)
    return watch;
  own->position =
      (struct mp_ledger_position){self->first_key, mp_ledger_take(ledger, &self->maker.buffer,
                                                                  sizeof *watch, sizeof(uint64_t))};
  if ((watch = listed(self, own)))
    mp_ledger_push(&ledger->view.header->idle.newest_watch, &watch->older, own->position.ref);
  return watch;
}

// The pages to mark, which may be none.
static struct mp_range pages_of(struct mp_range block, const struct mp_watch_request *request) {
  if (request->is_isolated)
    return (struct mp_range){block.start,
                             mp_round_up(mp_max(block.size, request->usual_size), MP_PAGE_SIZE)};
  const uintptr_t start = mp_round_up(block.start, MP_PAGE_SIZE);
  return (struct mp_range){start,
                           mp_excess(mp_round_down(mp_range_end(block) - 1, MP_PAGE_SIZE), start)};
}

void mp_watch_add(struct mp_thread *self, uintptr_t address, const struct mp_live_block *block,
                  const struct mp_watch_request *request) {
  const struct mp_range pages = pages_of((struct mp_range){address, block->size}, request);
  if (!pages.size || block->key <= self->first_key)
    return;
  const mp_ref stack = stack_for(self, block->key);
  uint64_t *place = stack ? mp_word_map_add(&by_address, key_of(address), 0, &self->arena) : NULL;
  struct own_watch *own = place ? take_spare(self) : NULL;
  struct mp_watch *watch = own ? list(self, own) : NULL;
  if (!watch) {
    if (own)
      mp_lock_free_push(&spares, &own->link);
    return;
  }
  // If this fails, the collector finds no region for the block, and leaves it out.
  MP_SYSTEM(madvise, pages.start, pages.size, MADV_RANDOM);
  MP_FETCH_ADD(in_use, 1);
  own->pages = watch->pages = pages;
  own->usable_size = request->usable_size;
  own->usual_size = request->usual_size;
  MP_STORE(own->address, address);
  MP_RELEASE(*place, (uintptr_t)own); // For watch_in().
  watch->stack = stack;
  watch->size = request->is_isolated ? block->size : pages.size;
  watch->weight = request->weight;
  watch->allocated_at = block->time;
  watch->is_whole = request->is_isolated;
  watch->is_given_up = false;
  MP_RELEASE(watch->serial, (watch->serial + 1) | 1);
}

void mp_watch_remove(struct mp_thread *self, uintptr_t address) {
  uint64_t *place = mp_word_map_find(&by_address, key_of(address));
  struct own_watch *own = watch_in(place, address);
  if (!own)
    return;
  MP_STORE(*place, 0);
  struct mp_watch *watch = listed(self, own);
  if (watch) {
    struct mp_watched_stack *stack = mp_ledger_at(&self->maker.ledger->view, watch->stack);
    MP_RELEASE(watch->serial, watch->serial + 1);
    MP_FETCH_ADD(stack->freed_lifetime, mp_excess(self->clock.now, watch->allocated_at));
    MP_FETCH_ADD(stack->freed_blocks, 1);
  }
  MP_SYSTEM(madvise, own->pages.start, own->pages.size, MADV_NORMAL);
  own->pages.size = 0;
  MP_FETCH_ADD(in_use, -1);
  mp_lock_free_push(&spares, &own->link);
}

// The caller owns the blocks in the range. Another thread may be changing any other watch, and at
// worst that one is given up too.
void mp_watches_give_up_in(struct mp_thread *self, struct mp_range range) {
  for (const struct own_watch *own = MP_ACQUIRE(newest); own; own = own->older) {
    const struct mp_range pages = {MP_LOAD(own->pages.start), MP_LOAD(own->pages.size)};
    if (!pages.size || pages.start >= mp_range_end(range) || range.start >= mp_range_end(pages))
      continue;
    struct mp_watch *watch = listed(self, own);
    if (!watch || !MP_EXCHANGE(watch->is_given_up, true))
      MP_SYSTEM(madvise, pages.start, pages.size, MADV_NORMAL);
  }
}

// The sizes are compared in case the block was freed unseen, and its address has been reused.
size_t mp_watch_usual_size(uintptr_t address, size_t usable_size) {
  const struct own_watch *own = watch_in(mp_word_map_find(&by_address, key_of(address)), address);
  return own && own->usual_size && own->usable_size == usable_size ? own->usual_size : usable_size;
}

// The collector loads `flush_area` after each reading, and drops one that may have missed marks.
void mp_watches_end(void) {
  const struct mp_ledger *ledger = mp_current_ledger();
  if (ledger)
    __atomic_store_n(&ledger->view.header->idle.flush_area, 0, __ATOMIC_SEQ_CST);
  for (const struct own_watch *own = MP_ACQUIRE(newest); own; own = own->older)
    if (own->pages.size)
      MP_SYSTEM(madvise, own->pages.start, own->pages.size, MADV_NORMAL);
}
