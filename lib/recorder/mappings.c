#include "recorder/mappings.h"

#include "base/lock.h"
#include "os/mapping.h"
#include "os/system_call.h"
#include "recorder/watches.h"

#include <sys/mman.h>

// The nodes form a treap: a binary search tree by start address, and a heap by a hash of the node's
// own address.
struct node {
  struct mp_own_extent extent;
  struct node *children[2];
  uintptr_t made_at; // The start of the mapping that it was cut from.
  bool is_kept_from_children;
  int mark;
};

static struct mp_lock lock;
static struct node *root, *spares; // Spare nodes are linked through their first child.
static bool has_kept_any;
static size_t marked_count;
static MP_THREAD_VARIABLE bool is_inside_storage;
#define is_inside MP_THIS_THREAD(is_inside_storage)

static uint64_t rank_of(const struct node *node) {
  return mp_hash_word(mp_hash_word(0, (uintptr_t)node), 0);
}

static uintptr_t start_of(const struct node *node) { return node->extent.range.start; }

static void link_node(struct node *node) {
  struct node **link = &root;
  while (*link && rank_of(*link) > rank_of(node))
    link = &(*link)->children[start_of(node) > start_of(*link)];
  struct node *rest = *link, **ends[] = {&node->children[0], &node->children[1]};
  *link = node;
  while (rest) {
    const bool side = start_of(rest) > start_of(node);
    *ends[side] = rest;
    ends[side] = &rest->children[!side];
    rest = *ends[side];
  }
  *ends[0] = *ends[1] = NULL;
}

static void unlink_node(struct node *node) {
  struct node **link = &root, *sides[] = {node->children[0], node->children[1]};
  while (*link != node)
    link = &(*link)->children[start_of(node) > start_of(*link)];
  while (sides[0] && sides[1]) {
    const bool side = rank_of(sides[1]) > rank_of(sides[0]);
    *link = sides[side];
    link = &sides[side]->children[!side];
    sides[side] = *link;
  }
  *link = sides[0] ?: sides[1];
}

// The lowest node that overlaps the range, or NULL.
static struct node *first_in(struct mp_range range) {
  struct node *found = NULL;
  for (struct node *node = root; node;) {
    const bool is_before = mp_range_end(node->extent.range) <= range.start;
    found = is_before ? found : node;
    node = node->children[is_before];
  }
  return found && range.size && start_of(found) < mp_range_end(range) ? found : NULL;
}

static void add_like(struct mp_thread *self, const struct node *model, struct mp_range range) {
  struct node *node = spares ?: (struct node *)mp_extent_make(self, sizeof *node);
  if (!node)
    return;
  spares = node == spares ? node->children[0] : NULL;
  node->extent.part = model->extent.part;
  node->extent.mapper = model->extent.mapper;
  node->made_at = model->made_at;
  node->mark = model->mark;
  marked_count += node->mark != 0;
  node->is_kept_from_children = model->is_kept_from_children;
  node->extent.range.start = range.start;
  MP_RELEASE(node->extent.range.size, range.size);
  link_node(node);
  mp_extent_publish(&self->maker, &node->extent);
}

static void split(struct mp_thread *self, struct node *node, uintptr_t address) {
  const uintptr_t end = mp_range_end(node->extent.range);
  node->extent.range.size = address - start_of(node);
  mp_extent_publish(&self->maker, &node->extent);
  add_like(self, node, (struct mp_range){address, end - address});
}

// Returns the lowest node in the range, split so that it lies wholly inside, and advances the range
// past it.
static struct node *take_next(struct mp_thread *self, struct mp_range *range) {
  const uintptr_t end = mp_range_end(*range);
  struct node *node = first_in(*range);
  if (node && start_of(node) < range->start) {
    split(self, node, range->start);
    node = first_in(*range);
  }
  if (node && mp_range_end(node->extent.range) > end)
    split(self, node, end);
  if (node)
    *range =
        (struct mp_range){mp_range_end(node->extent.range), end - mp_range_end(node->extent.range)};
  return node;
}

static void remove_all(struct mp_thread *self, struct mp_range range) {
  for (struct node *node; (node = take_next(self, &range));) {
    unlink_node(node);
    marked_count -= node->mark != 0;
    node->extent.range.size = 0;
    node->extent.mapper = NULL;
    mp_extent_publish(&self->maker, &node->extent);
    node->children[0] = spares;
    spares = node;
  }
}

// Returns NULL if nothing can be recorded.
static struct mp_thread *enter(struct mp_range *range, enum mp_thread_purpose purpose) {
  if (is_inside || range->start % MP_PAGE_SIZE || (range->start | range->size) >> 62)
    return NULL;
  range->size = mp_round_up(range->size, MP_PAGE_SIZE);
  struct mp_thread *self = mp_thread_enter(purpose);
  if (self) {
    is_inside = true;
    MP_SIGNAL_FENCE();
    mp_lock_acquire(&lock);
  }
  return self;
}

static void leave(struct mp_thread *self) {
  if (!self)
    return;
  mp_lock_release(&lock);
  MP_SIGNAL_FENCE();
  is_inside = false;
  mp_thread_leave(self);
}

static void add(struct mp_mapping mapping, const struct mp_caller *caller) {
  struct mp_thread *self = enter(&mapping.range, caller ? MP_TO_ALLOCATE : MP_TO_RELEASE);
  if (self && mapping.range.size) {
    const struct node model = {
        .extent = {.part = mapping.part,
                   .mapper = caller ? mp_mapper_for(self, *caller) : mapping.mapper},
        .made_at = mapping.range.start,
        .mark = mapping.mark};
    remove_all(self, mapping.range);
    add_like(self, &model, mapping.range);
  }
  leave(self);
}

void mp_mapping_add(struct mp_range range, enum memprof_resident_part part,
                    const struct mp_caller *caller) {
  add((struct mp_mapping){range, part, NULL, 0}, caller);
}

// Mappings of one stack get the same mark, so that they merge.
static int choose_mark(const struct node *node, bool may_stand_apart) {
  const struct node *sides[] = {first_in((struct mp_range){start_of(node) - 1, 1}),
                                first_in((struct mp_range){mp_range_end(node->extent.range), 1})};
  int taken = 0;
  for (size_t side = 0; side < MP_COUNT(sides); side++) {
    if (sides[side] &&
        (may_stand_apart ? sides[side]->extent.mapper == node->extent.mapper : sides[side]->mark))
      return sides[side]->mark;
    taken |= sides[side] ? 1 << sides[side]->mark : 0;
  }
  return !may_stand_apart || marked_count >= mp_watch_capacity() ? 0
         : !(taken & 1 << MADV_SEQUENTIAL)                       ? MADV_SEQUENTIAL
         : !(taken & 1 << MADV_RANDOM)                           ? MADV_RANDOM
                                                                 : 0;
}

bool mp_mapping_takes_mark(long flags) {
  return mp_watches_are_on && (flags & (MAP_TYPE | MAP_ANONYMOUS | MAP_HUGETLB | MAP_GROWSDOWN)) ==
                                  (MAP_PRIVATE | MAP_ANONYMOUS);
}

// Each gap costs a region, as a mark does.
uintptr_t mp_mapping_find_lone_place(size_t size) {
  if (size >> MP_ADDRESS_BITS || MP_LOAD(marked_count) >= mp_watch_capacity())
    return 0;
  // The kernel aligns whole huge pages.
  const size_t gap = size % MP_HUGE_PAGE_SIZE ? MP_PAGE_SIZE : MP_HUGE_PAGE_SIZE;
  const long room =
      MP_SYSTEM(mmap, 0, size + 2 * gap, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mp_system_failed(room))
    return 0;
  MP_SYSTEM(munmap, room, size + 2 * gap);
  return (uintptr_t)room + gap;
}

void mp_mapping_mark(uintptr_t start, bool may_stand_apart) {
  struct mp_range page = {start, 1};
  struct mp_thread *self = enter(&page, MP_TO_RELEASE);
  struct node *node = self ? first_in(page) : NULL;
  if (node && node->extent.mapper && !node->mark) {
    const int mark = choose_mark(node, may_stand_apart);
    if (mark && !MP_SYSTEM(madvise, start, node->extent.range.size, mark)) {
      node->mark = mark;
      marked_count++;
    }
  }
  leave(self);
}

int mp_mappings_mark_in(struct mp_range range) {
  struct mp_thread *self = enter(&range, MP_TO_RELEASE);
  const uintptr_t end = mp_range_end(range);
  int mark = 0;
  for (const struct node *node;
       self && range.start < end && (node = first_in((struct mp_range){range.start, 1}));
       range.start = mp_range_end(node->extent.range))
    mark = mark ?: node->mark;
  leave(self);
  return range.start < end ? 0 : mark;
}

// A mapping needs nothing for advice that discards pages, since only its resident pages count, and
// the collector sees those that are lazily freed.
void mp_mappings_before_advice(struct mp_range range, int advice) {
  const bool ages = advice == MADV_COLD || advice == MADV_PAGEOUT;
  if (!mp_watches_are_on ||
      !(ages || advice == MADV_DONTNEED || advice == MADV_DONTNEED_LOCKED || advice == MADV_FREE))
    return;
  struct mp_thread *self = enter(&range, MP_TO_RELEASE);
  if (!self)
    return;
  const struct node *first = first_in((struct mp_range){range.start, 1});
  if (ages || !first || !first->extent.mapper)
    mp_watches_give_up_in(self, range);
  const uintptr_t end = mp_range_end(range);
  for (const struct node *node; ages && (node = first_in(range));) {
    if (node->extent.mapper)
      mp_mapper_note_aging(&self->maker, node->extent.mapper);
    range.start = mp_range_end(node->extent.range);
    range.size = mp_excess(end, range.start);
  }
  leave(self);
}

void mp_mappings_unmark(void) {
  for (struct mp_own_extent *extent = mp_extents_newest(); extent; extent = extent->older)
    if (extent->part == MEMPROF_IN_MAPPINGS && extent->range.size && ((struct node *)extent)->mark)
      MP_SYSTEM(madvise, extent->range.start, extent->range.size, MADV_NORMAL);
}

void mp_mapping_restore(struct mp_mapping mapping) { add(mapping, NULL); }

struct mp_mapping mp_mapping_before_remap(struct mp_range old, int flags) {
  struct mp_mapping mapping = mp_mapping_at(old.start);
  struct mp_range pages = old;
  struct mp_thread *self =
      mp_watches_are_on && !mapping.mapper ? enter(&pages, MP_TO_RELEASE) : NULL;
  if (self) // The pages may be those of a block.
    mp_watches_give_up_in(self, pages);
  leave(self);
  struct mp_ledger *ledger = mapping.mapper ? mp_current_ledger() : NULL;
  if (ledger)
    MP_FETCH_ADD(ledger->view.header->resident.remaps_begun, 1);
  if (!(flags & MREMAP_DONTUNMAP))
    mp_mappings_remove(old);
  return mapping;
}

bool mp_mapping_after_remap(struct mp_mapping before, size_t old_size, long start, size_t size) {
  if (!before.range.size)
    return false;
  before.range = start == -1
                     ? (struct mp_range){before.range.start, mp_min(old_size, before.range.size)}
                     : (struct mp_range){(uintptr_t)start, size};
  mp_mapping_restore(before);
  struct mp_ledger *ledger = before.mapper ? mp_current_ledger() : NULL;
  if (ledger)
    MP_FETCH_ADD(ledger->view.header->resident.remaps_ended, 1);
  return true;
}

size_t mp_mapped_size(size_t size, long flags) {
  enum { HUGE_SIZE_SHIFT = 26, HUGE_SIZE_MASK = 0x3f };
  const long huge_bits = flags >> HUGE_SIZE_SHIFT & HUGE_SIZE_MASK;
  return !(flags & MAP_HUGETLB)
             ? size
             : mp_round_up(size, huge_bits ? (size_t)1 << huge_bits : MP_HUGE_PAGE_SIZE);
}

struct mp_mapping mp_mapping_at(uintptr_t address) {
  struct mp_range page = {address, 1};
  struct mp_mapping found = {{address, 0}, MEMPROF_IN_OTHER, NULL, 0};
  struct mp_thread *self = enter(&page, MP_TO_RELEASE);
  const struct node *first = self ? first_in(page) : NULL;
  if (first)
    found =
        (struct mp_mapping){{address, 0}, first->extent.part, first->extent.mapper, first->mark};
  for (const struct node *node = first; node && node->made_at == first->made_at;
       node = first_in(page)) {
    page.start = mp_range_end(node->extent.range);
    found.range.size = page.start - address;
  }
  leave(self);
  return found;
}

void mp_mappings_remove(struct mp_range range) {
  struct mp_thread *self = enter(&range, MP_TO_RELEASE);
  if (self)
    remove_all(self, range);
  leave(self);
}

void mp_mappings_name(struct mp_range range, const char *name) {
  char copy[sizeof((struct mp_own_mapper *)0)->name] = "";
  for (size_t index = 0; name && index < sizeof copy - 1; index++) {
    const uintptr_t address = (uintptr_t)name + index;
    if ((!index || address % MP_PAGE_SIZE == 0) &&
        !mp_is_readable(mp_round_down(address, sizeof address)))
      return;
    if (!(copy[index] = name[index]))
      break;
  }
  struct mp_thread *self = enter(&range, MP_TO_RELEASE);
  for (struct node *node; self && (node = take_next(self, &range));) {
    if (node->extent.mapper)
      node->extent.mapper = mp_mapper_named(self, node->extent.mapper, copy) ?: node->extent.mapper;
    mp_extent_publish(&self->maker, &node->extent);
  }
  leave(self);
}

void mp_mappings_keep_from_children(struct mp_range range, bool is_kept) {
  struct mp_thread *self = enter(&range, MP_TO_RELEASE);
  for (struct node *node; self && (node = take_next(self, &range));)
    has_kept_any |= node->is_kept_from_children = is_kept;
  leave(self);
}

void mp_mappings_after_fork(void) {
  if (is_inside || (!mp_lock_is_held(&lock) && !has_kept_any))
    return;
  lock = (struct mp_lock){0};
  root = spares = NULL;
  has_kept_any = false;
  for (struct mp_own_extent *extent = mp_extents_newest(); extent; extent = extent->older) {
    if (extent->part == MEMPROF_IN_HEAP || !extent->range.size)
      continue;
    if (((struct node *)extent)->is_kept_from_children)
      extent->range.size = 0;
    else
      link_node((struct node *)extent);
  }
}
