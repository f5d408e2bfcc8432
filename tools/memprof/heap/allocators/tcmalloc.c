// The walker for gperftools' tcmalloc. It lists the spans, marks the objects that are in free
// lists, and reports the other objects. tcmalloc.h describes the allocator's structures.

#include "heap/allocators/tcmalloc.h"

#include <inttypes.h>
#include <stdio.h>

// A span that is in use.
struct used_span {
  struct mp_range range;
  uint64_t first_bit; // Of its objects, in `free_bits`.
  uint8_t size_class;
  bool is_sound;
};

struct size_class {
  bool is_locked;
  bool is_doubted; // Some of its free objects may be in no list that we could follow.
  struct bin_usage usage;
};

struct tcmalloc_walk {
  struct image_cache *cache;
  const struct walk_output *output;
  struct tcmalloc_tables tables;
  uint64_t steps_left;      // See walk_step_limit().
  GArray *spans;            // Of used_span, sorted by address.
  struct mp_list free_bits; // Of uint64_t.
  struct size_class classes[TCMALLOC_MOST_CLASSES];
  uint64_t found_bytes, free_bytes, returned_bytes, resident_free_bytes;
  uint64_t last_metadata_page;
  bool is_inconsistent, is_busy;
};

static bool take_step(struct tcmalloc_walk *walk) { return walk->steps_left && walk->steps_left--; }

static void add_memory(const struct tcmalloc_walk *walk, struct mp_range range) {
  walk->output->add_allocator_memory(walk->output->context, range);
}

static void add_unwalked(const struct tcmalloc_walk *walk, struct mp_range range) {
  walk->output->add_unwalked(walk->output->context, range);
}

// Returns the address of the page's Span, or 0.
static uint64_t page_map_entry(struct tcmalloc_walk *walk, uint64_t page) {
  const unsigned bits = walk->tables.leaf_bits;
  const uint64_t place = walk->tables.page_map.start + (page >> bits) * sizeof(uint64_t);
  const uint64_t leaf =
      mp_range_holds(walk->tables.page_map, place) ? cached_word(walk->cache, place) : 0;
  return leaf ? cached_word(walk->cache, leaf + (page & ((UINT64_C(1) << bits) - 1)) * 8) : 0;
}

// Returns the span if an object of this class begins at `address`, and else NULL.
static const struct used_span *span_of_object(const struct tcmalloc_walk *walk, uint64_t address,
                                              size_t size_class) {
  const struct used_span *span =
      walk->spans->len
          ? bsearch(&address, walk->spans->data, walk->spans->len, sizeof *span, compare_with_range)
          : NULL;
  const uint64_t size = walk->tables.object_sizes[size_class];
  return span && span->size_class == size_class && (address - span->range.start) % size == 0 &&
                 address + size <= mp_range_end(span->range)
             ? span
             : NULL;
}

// Returns the word of `free_bits` for an object, and its bit in that.
static uint64_t *free_word(const struct tcmalloc_walk *walk, const struct used_span *span,
                           uint64_t object, uint64_t *bit) {
  *bit = UINT64_C(1) << (span->first_bit + object) % 64;
  return (uint64_t *)walk->free_bits.items + (span->first_bit + object) / 64;
}

// Marks the objects of a list as free, and returns how many there were. An object that is already
// marked ends the list, so a cycle does no harm.
static uint64_t mark_list(struct tcmalloc_walk *walk, uint64_t object, size_t size_class) {
  uint64_t length = 0, bit;
  for (const struct used_span *span;
       object && (span = span_of_object(walk, object, size_class)) && take_step(walk); length++) {
    uint64_t *word = free_word(
        walk, span, (object - span->range.start) / walk->tables.object_sizes[size_class], &bit);
    if (*word & bit)
      break;
    *word |= bit;
    object = cached_word(walk->cache, object);
  }
  if (object)
    walk->is_inconsistent = walk->classes[size_class].is_doubted = true;
  return length;
}

// Adds a span of small objects, and marks its own free list. A new span is not linked into a
// central list until its free list is complete.
static void add_small_span(struct tcmalloc_walk *walk, const struct tcmalloc_span *span,
                           struct mp_range range) {
  const size_t size_class = span->size_class;
  const bool has_class =
      size_class < walk->tables.class_count && span->pages == walk->tables.span_pages[size_class];
  const uint64_t objects = has_class ? range.size / walk->tables.object_sizes[size_class] : 0;
  const struct used_span added = {range, walk->free_bits.count * 64, span->size_class, false};
  if (!has_class || !mp_list_add(&walk->free_bits, (objects + 63) / 64, sizeof(uint64_t))) {
    walk->is_inconsistent = true;
    add_unwalked(walk, range);
    return;
  }
  g_array_append_val(walk->spans, added);
  const bool was_doubted = walk->classes[size_class].is_doubted;
  const bool is_sound =
      span->next && cached_bytes(walk->cache, range.start) &&
      mark_list(walk, span->free_objects, size_class) + span->taken_objects == objects;
  walk->classes[size_class].is_doubted = was_doubted; // This list concerns no other span.
  g_array_index(walk->spans, struct used_span, walk->spans->len - 1).is_sound = is_sound;
  walk->is_inconsistent |= !is_sound;
}

// Adds the span whose record is at `address`, if it begins with `page`. Returns its number of
// pages, or 0. The page map is always right for a span's first and last page.
static uint64_t add_span(struct tcmalloc_walk *walk, uint64_t page, uint64_t address) {
  const unsigned shift = walk->tables.page_shift;
  struct tcmalloc_span span;
  if (!cached_read(walk->cache, address, &span, sizeof span) || span.first_page != page ||
      !span.pages || span.pages >> (TCMALLOC_ADDRESS_BITS - shift) ||
      page_map_entry(walk, page + span.pages - 1) != address || (span.flags & 3) > SPAN_RETURNED)
    return 0;
  const struct mp_range range = {page << shift, span.pages << shift};
  if (!image_region_at(walk->cache->image, range.start) ||
      !image_region_at(walk->cache->image, mp_range_end(range) - 1))
    return 0;
  add_memory(walk, range);
  walk->found_bytes += range.size;
  // Old records beside this one point to objects that are now live, so they must be no roots.
  const uint64_t metadata_page = mp_round_down(address, MP_SMALLEST_PAGE_SIZE);
  if (metadata_page != walk->last_metadata_page)
    add_memory(walk, (struct mp_range){metadata_page, MP_SMALLEST_PAGE_SIZE});
  walk->last_metadata_page = metadata_page;

  if ((span.flags & 3) == SPAN_FREE)
    walk->resident_free_bytes +=
        resident_pages_in(walk->cache->image, range, MP_SMALLEST_PAGE_SIZE);
  const struct used_span large = {.range = range, .is_sound = true};
  if ((span.flags & 3) != SPAN_IN_USE)
    *((span.flags & 3) == SPAN_FREE ? &walk->free_bytes : &walk->returned_bytes) += range.size;
  else if (span.size_class)
    add_small_span(walk, &span, range);
  else
    g_array_append_val(walk->spans, large);
  return span.pages;
}

// Goes through the page map in order of address, from each span to the page after it.
static void list_spans(struct tcmalloc_walk *walk) {
  const struct tcmalloc_tables *tables = &walk->tables;
  const uint64_t leaf_pages = UINT64_C(1) << tables->leaf_bits;
  uint64_t page = 0;
  for (uint64_t index = 0; index < tables->page_map.size / sizeof(uint64_t); index++) {
    const uint64_t leaf = cached_word(walk->cache, tables->page_map.start + index * 8);
    if (!leaf || !cached_bytes(walk->cache, leaf))
      continue;
    add_memory(walk, (struct mp_range){leaf, leaf_pages * sizeof(uint64_t)});
    for (page = mp_max(page, index * leaf_pages); page / leaf_pages == index && take_step(walk);) {
      const uint64_t address = cached_word(walk->cache, leaf + page % leaf_pages * 8);
      const uint64_t pages = address ? add_span(walk, page, address) : 0;
      walk->is_inconsistent |= address && !pages;
      page += mp_max(pages, 1);
    }
  }
}

// Marks the batches in the transfer cache of each class, and notes which classes are changing.
static void mark_transfer_caches(struct tcmalloc_walk *walk) {
  for (size_t index = 1; index < walk->tables.class_count; index++) {
    struct central_list list;
    const struct mp_range place = {walk->tables.central_lists + index * sizeof list, sizeof list};
    struct size_class *class = &walk->classes[index];
    class->is_locked = !cached_read(walk->cache, place.start, &list, sizeof list) || list.lock ||
                       list.batch_count > TRANSFER_SLOTS;
    // A thread that has just released the lock may hold a batch that is in no list.
    const bool is_entered = is_in_use_by_thread(walk->cache->image, walk->tables.region, place);
    class->is_doubted |= is_entered;
    walk->is_busy |= class->is_locked || is_entered;
    for (size_t batch = 0; !class->is_locked && batch < list.batch_count; batch++)
      mark_list(walk, list.batches[batch].head, index);
  }
}

// While a thread moves objects between its cache and a central list, its count of bytes differs
// from its lists by a multiple of their size.
static void mark_thread_cache(struct tcmalloc_walk *walk, uint64_t address) {
  const struct tcmalloc_tables *tables = &walk->tables;
  struct thread_cache thread;
  const struct mp_range place = {address, sizeof thread};
  const bool is_read = cached_read(walk->cache, address, &thread, sizeof thread);
  add_memory(walk, place);
  uint64_t bytes = 0;
  for (size_t index = 1; index < tables->class_count; index++)
    bytes += mark_list(walk, thread.lists[index].head, index) * tables->object_sizes[index];
  // A batch that it has just fetched is in neither, but a register then points to the list.
  const struct process_image *image = walk->cache->image;
  const bool is_entered = is_in_use_by_thread(image, tables->region, place);
  for (size_t index = 1; is_entered && index < tables->class_count; index++) {
    const struct mp_range list = {address + index * sizeof *thread.lists, sizeof *thread.lists};
    if (is_in_use_by_thread(image, tables->region, list))
      walk->is_busy = walk->classes[index].is_doubted = true;
  }
  if (is_read && bytes == thread.bytes)
    return;
  walk->is_inconsistent = true;
  const uint64_t difference = mp_max(bytes, thread.bytes) - mp_min(bytes, thread.bytes);
  for (size_t index = 1; index < tables->class_count; index++)
    walk->classes[index].is_doubted |= difference % tables->object_sizes[index] == 0;
}

// In a doubted class, an object whose first word could be a link of a free list is left unwalked.
static void report_objects(struct tcmalloc_walk *walk, const struct used_span *span) {
  struct size_class *class = &walk->classes[span->size_class];
  const uint64_t size = walk->tables.object_sizes[span->size_class];
  for (uint64_t index = 0, bit; index < span->range.size / size; index++) {
    const struct mp_range object = {span->range.start + index * size, size};
    if (*free_word(walk, span, index, &bit) & bit) {
      class->usage.free += size;
      continue;
    }
    const uint64_t link = class->is_doubted ? cached_word(walk->cache, object.start) : 0;
    if (class->is_doubted && (!link || span_of_object(walk, link, span->size_class))) {
      add_unwalked(walk, object);
      continue;
    }
    class->usage.used += size;
    walk->output->add_block(walk->output->context, object, size);
  }
}

// A free span is marked as in use while the page heap splits or merges it, so it would pass for a
// large block. Pages that tcmalloc has already given back do not count as free.
static void report(struct tcmalloc_walk *walk) {
  const struct tcmalloc_tables *tables = &walk->tables;
  struct size_class *large = &walk->classes[0];
  large->is_locked = tables->is_page_heap_locked || walk->free_bytes != tables->free_bytes ||
                     walk->returned_bytes != tables->returned_bytes;
  walk->is_inconsistent |= large->is_locked || walk->found_bytes != tables->system_bytes;
  large->usage = (struct bin_usage){"page heap", .free = walk->free_bytes,
                                    .returnable = walk->resident_free_bytes};
  for (guint index = 0; index < walk->spans->len; index++) {
    const struct used_span *span = &g_array_index(walk->spans, struct used_span, index);
    if (!span->is_sound || walk->classes[span->size_class].is_locked) {
      add_unwalked(walk, span->range);
    } else if (span->size_class) {
      report_objects(walk, span);
    } else {
      large->usage.used += span->range.size;
      walk->output->add_block(walk->output->context, span->range, span->range.size);
    }
  }
  for (size_t index = 0; index < tables->class_count; index++) {
    struct bin_usage *usage = &walk->classes[index].usage;
    if (index)
      snprintf(usage->name, sizeof usage->name, "size class %" PRIu32, tables->object_sizes[index]);
    if (usage->used || usage->free)
      walk->output->add_usage(walk->output->context, usage);
  }
  if (walk->found_bytes < tables->system_bytes)
    add_unwalked(walk, unlocated_memory(tables->system_bytes - walk->found_bytes));
  add_memory(walk, tables->page_heap);
  add_memory(walk, (struct mp_range){tables->central_lists,
                                     tables->class_count * sizeof(struct central_list)});
}

enum walk_status walk_tcmalloc(const struct process_image *image,
                               const struct walk_output *output) {
  g_autoptr(GArray) spans = g_array_new(false, false, sizeof(struct used_span));
  g_autoptr(GArray) thread_caches = g_array_new(false, false, sizeof(uint64_t));
  struct tcmalloc_walk walk = {.cache = image_cache_new(image),
                               .output = output,
                               .tables.thread_caches = thread_caches,
                               .steps_left = walk_step_limit(image),
                               .spans = spans};
  enum walk_status status = find_tcmalloc_tables(walk.cache, &walk.tables);
  if (status == WALK_DONE) {
    list_spans(&walk);
    mark_transfer_caches(&walk);
    for (guint index = 0; index < thread_caches->len; index++)
      mark_thread_cache(&walk, g_array_index(thread_caches, uint64_t, index));
    report(&walk);
    if (walk.is_busy || walk.tables.is_page_heap_locked ||
        (walk.is_inconsistent && may_be_in_allocator(image)))
      status = WALK_BUSY;
  }
  mp_list_drop(&walk.free_bits);
  image_cache_free(walk.cache);
  return status;
}
