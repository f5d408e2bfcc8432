// The walker for glibc's malloc, from version 2.28 on. glibc.h describes its steps.

#include "heap/allocators/glibc.h"

#include <stdio.h>

struct report {
  struct glibc_walk *walk;
  const struct walk_output *output;
  uint64_t page_size;
  struct glibc_arena *arena;
  // The free chunks just before the current one. malloc_trim() empties the fast bins first, and so
  // merges them into one chunk. It leaves the tcaches alone.
  struct mp_range merged;
};

// Counts what malloc_trim(0) gives back of the merged chunk: the whole pages after its header and
// its four links. It shrinks a top chunk only with sbrk(), and so never in a thread's arena. There
// free() does that, but keeps M_TOP_PAD.
static void count_merged(struct report *report) {
  enum { HEADER_AND_LINKS = 48, TOP_PAD = 128 << 10 };
  struct glibc_arena *arena = report->arena;
  const struct mp_range chunk = report->merged;
  report->merged.size = 0;
  if (chunk.size < report->page_size)
    return;
  const bool is_top = mp_range_holds(chunk, arena->top), is_thread_top = is_top && !arena->is_main;
  if (is_top && arena->is_main && !arena->is_contiguous)
    return;
  const uint64_t kept = is_thread_top ? TOP_PAD : HEADER_AND_LINKS;
  *(is_thread_top ? &arena->usage.in_top : &arena->usage.returnable) += resident_pages_in(
      report->walk->image, (struct mp_range){chunk.start + kept, mp_excess(chunk.size, kept)},
      report->page_size);
}

// Reports one chunk of an arena. A block also has the first word of the next chunk.
static void report_chunk(void *context, struct mp_range chunk, enum chunk_state state) {
  struct report *report = context;
  const struct walk_output *output = report->output;
  struct bin_usage *usage = &report->arena->usage;
  if (state == CHUNK_FREE &&
      !g_hash_table_contains(report->walk->in_tcaches, GSIZE_TO_POINTER(chunk.start)))
    report->merged =
        (struct mp_range){chunk.start - report->merged.size, report->merged.size + chunk.size};
  else
    count_merged(report);
  if (state == CHUNK_LIVE && !may_be_cached(report->walk, chunk)) {
    usage->used += chunk.size;
    output->add_block(output->context,
                      (struct mp_range){chunk.start + CHUNK_HEADER, chunk.size - 8}, chunk.size);
  } else if (state == CHUNK_FREE) {
    usage->free += chunk.size;
  } else if (state != CHUNK_INTERNAL) {
    const bool has_next = segment_at(report->walk, mp_range_end(chunk));
    output->add_unwalked(output->context,
                         (struct mp_range){chunk.start, chunk.size + (has_next ? 8 : 0)});
  }
}

// Under its lock an arena passes through states that look sound and are not, such as a remainder
// that realloc marks as in use before it frees it. So no block of a locked arena is reported.
static void report_arenas(struct glibc_walk *walk, const struct walk_output *output) {
  struct report report = {walk, output, guess_page_size(walk->image), NULL, {0, 0}};
  for (guint index = 0; index < walk->segments->len; index++) {
    const struct segment *segment = &g_array_index(walk->segments, struct segment, index);
    report.arena = segment->arena;
    output->add_allocator_memory(output->context, segment->range);
    if (segment->arena->is_locked)
      output->add_unwalked(output->context, segment->range);
    else
      for_each_chunk(walk, segment, report_chunk, &report);
    count_merged(&report);
  }
  for (guint index = 0; index < walk->arenas->len; index++) {
    struct glibc_arena *arena = walk->arenas->pdata[index];
    const uint64_t end = arena->fields + sizeof(struct arena_fields);
    if (arena->is_main && arena->fields)
      output->add_allocator_memory(output->context,
                                   (struct mp_range){arena->address, end - arena->address});
    // They are numbered in the order of their ring, as by malloc_info() and malloc_stats().
    snprintf(arena->usage.name, sizeof arena->usage.name, "arena %u", index);
    arena->usage.arenas = 1;
    arena->usage.cached = arena->is_locked ? 0 : arena->usage.cached;
    output->add_usage(output->context, &arena->usage);
  }
}

static void report_mmapped(const struct glibc_walk *walk, const struct walk_output *output) {
  struct bin_usage usage = {.name = "mmapped chunks"};
  for (guint index = 0; index < walk->mmapped->len; index++) {
    const struct mmapped_chunk *chunk = &g_array_index(walk->mmapped, struct mmapped_chunk, index);
    if (chunk->state == CHUNK_UNWALKED) {
      output->add_unwalked(output->context, chunk->mapping);
      continue;
    }
    output->add_allocator_memory(output->context, chunk->mapping);
    *(chunk->state == CHUNK_LIVE ? &usage.used : &usage.free) += chunk->mapping.size;
    if (chunk->state == CHUNK_LIVE)
      output->add_block(output->context, chunk->usable, chunk->mapping.size);
  }
  if (usage.used || usage.free)
    output->add_usage(output->context, &usage);
}

// Walks and reports the arenas that have been found.
static enum walk_status walk_arenas(struct glibc_walk *walk, const struct walk_output *output) {
  bool is_busy = false;
  reserve_chunk_marks(walk);
  for (guint index = 0; index < walk->arenas->len; index++) {
    struct glibc_arena *arena = walk->arenas->pdata[index];
    is_busy |= arena->is_locked || arena->is_entered;
    walk_glibc_arena(walk, arena);
  }
  search_glibc_mappings(walk);
  for (guint index = 0; index < walk->arenas->len; index++)
    check_glibc_arena(walk, walk->arenas->pdata[index]);
  if (!walk->segments->len && !walk->mmapped->len && !walk->unlocated)
    return WALK_ABSENT;
  find_cached_chunks(walk);
  if (!walk->steps_left) // Some lists were not followed.
    walk->doubted_in_tcache = walk->doubted_in_fast_bins = UINT64_MAX;

  report_arenas(walk, output);
  report_mmapped(walk, output);
  if (walk->unlocated)
    output->add_unwalked(output->context, unlocated_memory(walk->unlocated));
  return is_busy || (walk->is_inconsistent && may_be_in_allocator(walk->image)) ? WALK_BUSY
                                                                                : WALK_DONE;
}

static void free_arena(void *pointer) {
  struct glibc_arena *arena = pointer;
  if (arena->bin_chunks)
    g_array_unref(arena->bin_chunks);
  g_free(arena);
}

enum walk_status walk_glibc(const struct process_image *image, const struct walk_output *output) {
  g_autoptr(GPtrArray) arenas = g_ptr_array_new_with_free_func(free_arena);
  g_autoptr(GArray) segments = g_array_new(false, false, sizeof(struct segment));
  g_autoptr(GArray) mmapped = g_array_new(false, false, sizeof(struct mmapped_chunk));
  g_autoptr(GArray) tcache_sized = g_array_new(false, false, sizeof(uint64_t));
  g_autoptr(GHashTable) in_tcaches = g_hash_table_new(NULL, NULL);
  struct glibc_walk walk = {.image = image,
                            .cache = image_cache_new(image),
                            .steps_left = walk_step_limit(image),
                            .arenas = arenas,
                            .segments = segments,
                            .mmapped = mmapped,
                            .tcache_sized = tcache_sized,
                            .in_tcaches = in_tcaches};
  enum walk_status status = find_glibc_arenas(&walk);
  if (status == WALK_DONE)
    status = walk_arenas(&walk, output);
  mp_list_drop(&walk.marks);
  mp_list_drop(&walk.saved_links);
  image_cache_free(walk.cache);
  return status;
}
