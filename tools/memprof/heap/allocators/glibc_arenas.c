// Finds glibc's arenas and malloc's parameters by their shape.

#include "heap/allocators/glibc.h"

#include <stddef.h>
#include <string.h>

enum {
  // Where arena_fields begin in struct malloc_state. glibc 2.43 has no fast bins.
  FIELDS_WITH_FAST_BINS = 96,
  FIELDS_WITHOUT_FAST_BINS = 8,
  FAST_BINS_OFFSET = 16,
  NONCONTIGUOUS = 2,
  MOST_MAIN_ARENAS = 17,  // One for each of the loader's 16 namespaces, and a static program's.
  MOST_ARENAS = 1 << 16,  // By default malloc makes 8 for each processor.
  MOST_THREADS = 1 << 22, // The kernel's limit.
};

// The end of struct malloc_par. Before it stand four ints, or from glibc 2.35 on five and padding.
struct parameters {
  uint64_t arena_test_or_huge_page_size;
  int32_t ints[6];
  uint64_t mmapped_mem, max_mmapped_mem, sbrk_base;
  uint64_t tcache_bins, tcache_max_bytes, tcache_count, tcache_unsorted_limit;
};

// `arena_test` is a small number that is never 0, and no huge page is smaller than 64 KiB.
static bool knows_huge_pages(const struct parameters *found) {
  const uint64_t word = found->arena_test_or_huge_page_size;
  return !word || word >= 64 * MP_KIB;
}

// Returns n_mmaps, which n_mmaps_max, max_n_mmaps and no_dyn_threshold follow.
static const int32_t *mmap_counts(const struct parameters *found) {
  return found->ints + (knows_huge_pages(found) ? 1 : 2);
}

// The most telling fact is that malloc computes `tcache_bins` from `tcache_max_bytes`.
static bool are_parameters(const struct parameters *found, const struct glibc_arena *arena) {
  const uint64_t largest = (found->tcache_bins + 1) * CHUNK_ALIGNMENT;
  const int32_t *counts = mmap_counts(found);
  return found->tcache_bins && found->tcache_bins <= 64 &&
         found->tcache_max_bytes + SMALLEST_CHUNK >= largest &&
         found->tcache_max_bytes <= (found->tcache_bins == 64 ? 8 * MP_MIB : largest + 1) &&
         found->tcache_count <= UINT16_MAX && counts[0] >= 0 && counts[2] >= counts[0] - 1 &&
         (uint32_t)counts[3] <= 1 && found->max_mmapped_mem >> 56 == 0 &&
         (arena->system_mem ? found->sbrk_base >= MP_SMALLEST_PAGE_SIZE : !found->sbrk_base);
}

// One source file defines both variables, so the linker puts them close together.
static bool find_parameters(struct glibc_walk *walk, const struct glibc_arena *arena,
                            struct parameters *found) {
  for (uint64_t distance = 0; distance < 16 * MP_KIB; distance += sizeof(uint64_t)) {
    const uint64_t places[] = {arena->fields - distance, arena->fields + distance};
    for (size_t side = 0; side < MP_COUNT(places); side++)
      if (cached_read(walk->cache, places[side], found, sizeof *found) &&
          are_parameters(found, arena))
        return true;
  }
  return false;
}

// An empty bin links to itself as if it were a chunk, and malloc never uses the last bin.
static bool read_fields(struct glibc_walk *walk, uint64_t address, struct arena_fields *fields) {
  const uint64_t last_bin = address + offsetof(struct arena_fields, bins[BIN_COUNT - 1]);
  if (cached_word(walk->cache, last_bin) != last_bin - CHUNK_HEADER ||
      !cached_read(walk->cache, address, fields, sizeof *fields) ||
      fields->bins[BIN_COUNT - 1].back != last_bin - CHUNK_HEADER || !fields->top ||
      !fields->next || fields->attached_threads > MOST_THREADS)
    return false;
  for (size_t bin = 0; bin < BIN_COUNT; bin++)
    if (fields->bins[bin].forward < MP_SMALLEST_PAGE_SIZE)
      return false;
  return true;
}

// An arena other than the main one follows the header of its first heap, which points to it.
static bool is_other_arena(struct glibc_walk *walk, uint64_t address, uint64_t fields_offset,
                           struct arena_fields *fields) {
  const uint64_t heap = mp_round_down(address, MP_SMALLEST_PAGE_SIZE);
  return (address - heap == 32 || address - heap == 48) &&
         cached_word(walk->cache, heap) == address &&
         read_fields(walk, address + fields_offset, fields);
}

// Adds the arena at `address`. `model` has what it shares with its main arena.
static struct glibc_arena *add_arena(struct glibc_walk *walk, struct glibc_arena model,
                                     uint64_t address, uint64_t fields_offset,
                                     const struct arena_fields *fields) {
  const uint64_t lock_and_flags = cached_word(walk->cache, address);
  struct glibc_arena *arena = g_new(struct glibc_arena, 1);
  *arena = model;
  arena->address = address;
  arena->fields = address + fields_offset;
  arena->fast_bins = fields_offset == FIELDS_WITH_FAST_BINS ? address + FAST_BINS_OFFSET : 0;
  for (size_t bin = 0; arena->fast_bins && bin < FAST_BIN_COUNT; bin++)
    arena->used_fast_bins |= cached_word(walk->cache, arena->fast_bins + 8 * bin) ? 1U << bin : 0;
  arena->top = fields->top;
  arena->system_mem = fields->system_mem;
  arena->is_locked = (uint32_t)lock_and_flags;
  arena->is_contiguous = !(lock_and_flags >> 32 & NONCONTIGUOUS);
  g_ptr_array_add(walk->arenas, arena);
  return arena;
}

// Adds the arenas that have not been `seen` and whose first heap begins a region.
static void search_other_arenas(struct glibc_walk *walk, struct glibc_arena model, uint64_t offset,
                                GHashTable *seen) {
  walk->is_inconsistent = true;
  FOR_EACH_REGION(region, walk->image) {
    struct arena_fields fields;
    const uint64_t address =
        is_anonymous_data(region) ? cached_word(walk->cache, region->range.start) : 0;
    if (walk->arenas->len < MOST_ARENAS && is_other_arena(walk, address, offset, &fields) &&
        g_hash_table_add(seen, GSIZE_TO_POINTER(address)))
      add_arena(walk, model, address, offset, &fields);
  }
}

// Follows the ring of arenas. If that is broken, searches for the rest.
static void add_other_arenas(struct glibc_walk *walk, const struct glibc_arena *main,
                             uint64_t next) {
  const struct glibc_arena model = {.huge_page_size = main->huge_page_size};
  const uint64_t offset = main->fields - main->address;
  g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
  struct arena_fields fields;
  for (; walk->arenas->len < MOST_ARENAS && is_other_arena(walk, next, offset, &fields) &&
         g_hash_table_add(seen, GSIZE_TO_POINTER(next));
       next = fields.next)
    add_arena(walk, model, next, offset, &fields);
  if (next == main->address)
    return;
  walk->unlocated += MP_SMALLEST_PAGE_SIZE; // The least that an arena has.
  search_other_arenas(walk, model, offset, seen);
}

// Returns how far into a main arena its fields begin, or 0. `next` points to the start of an arena.
// If that arena is missing, an even `tcache_max_bytes` still shows a version before 2.42.
static uint64_t find_fields_offset(struct glibc_walk *walk, uint64_t address, uint64_t next,
                                   const struct parameters *parameters) {
  static const uint64_t offsets[] = {FIELDS_WITH_FAST_BINS, FIELDS_WITHOUT_FAST_BINS};
  struct arena_fields fields;
  for (size_t index = 0; index < MP_COUNT(offsets); index++)
    if (next == address - offsets[index] || is_other_arena(walk, next, offsets[index], &fields))
      return offsets[index];
  const bool is_missing = !cached_bytes(walk->cache, next);
  return is_missing && parameters->tcache_max_bytes % 2 == 0 ? FIELDS_WITH_FAST_BINS : 0;
}

// Adds a main arena and its ring. Returns false if the layout is not one that we know.
static bool add_main_arena(struct glibc_walk *walk, const struct image_region *region,
                           uint64_t address, const struct arena_fields *fields) {
  struct glibc_arena model = {.is_main = true, .fields = address, .system_mem = fields->system_mem};
  struct parameters parameters;
  if (!find_parameters(walk, &model, &parameters))
    return false;
  const uint64_t offset = find_fields_offset(walk, address, fields->next, &parameters);
  if (!offset)
    return false;
  model.sbrk_base = parameters.sbrk_base;
  if (knows_huge_pages(&parameters)) {
    model.huge_page_size = parameters.arena_test_or_huge_page_size;
    walk->links = LINKS_SAFE;
  }
  walk->mmapped_count += (uint64_t)mmap_counts(&parameters)[0];
  walk->mmapped_bytes += parameters.mmapped_mem;
  walk->tcache_count = mp_max(walk->tcache_count, parameters.tcache_count);
  struct glibc_arena *main = add_arena(walk, model, address - offset, offset, fields);
  main->is_entered = is_in_use_by_thread(walk->image, region,
                                         (struct mp_range){main->address, offset + sizeof *fields});
  add_other_arenas(walk, main, fields->next);
  return true;
}

// Adds a main arena without fields if the region looks like the memory that it got from sbrk: chunk
// follows chunk up to the region's end, or up to where the core ends.
static bool add_arena_from_brk(struct glibc_walk *walk, struct mp_range range) {
  uint64_t chunk = range.start, size;
  if (cached_word(walk->cache, chunk) ||
      (cached_word(walk->cache, chunk + 8) & CHUNK_FLAGS) != PREV_INUSE)
    return false;
  while ((size = chunk_size_at(walk, chunk)) >= SMALLEST_CHUNK && !(size % CHUNK_ALIGNMENT) &&
         size < mp_range_end(range) - chunk)
    chunk += size;
  const bool is_top = size == mp_range_end(range) - chunk;
  if (!is_top && cached_bytes(walk->cache, chunk + 8))
    return false;
  struct glibc_arena *arena = g_new(struct glibc_arena, 1);
  *arena = (struct glibc_arena){.top = is_top ? chunk : 0,
                                .system_mem = range.size,
                                .sbrk_base = range.start,
                                .is_main = true,
                                .is_contiguous = true};
  g_ptr_array_add(walk->arenas, arena);
  return true;
}

// A core is in order of address, so one that is truncated loses libc's variables before the heaps.
// Without them the main arena's fast bins are unknown, and so are the tcaches in what is missing.
static void find_arenas_without_globals(struct glibc_walk *walk) {
  walk->lacks_globals = true;
  walk->tcache_count = UINT16_MAX;
  walk->doubted_in_fast_bins = walk->doubted_in_tcache = UINT64_MAX;
  walk->unlocated += MP_SMALLEST_PAGE_SIZE;
  const struct image_module *program = walk->image->program;
  size_t tries_left = 2; // The program's .bss may come first.
  FOR_EACH_REGION(region, walk->image) {
    if (program && region->range.start >= mp_range_end(program->range) && tries_left)
      tries_left =
          is_anonymous_data(region) && add_arena_from_brk(walk, region->range) ? 0 : tries_left - 1;
  }
  g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
  search_other_arenas(walk, (struct glibc_arena){0}, FIELDS_WITH_FAST_BINS, seen);
  search_other_arenas(walk, (struct glibc_arena){0}, FIELDS_WITHOUT_FAST_BINS, seen);
}

// Whether the last writable region, which is usually the main stack, cannot be read.
static bool is_truncated(struct glibc_walk *walk) {
  const struct image_region *last = NULL;
  FOR_EACH_REGION(region, walk->image) { last = region->is_writable ? region : last; }
  return last && !cached_bytes(walk->cache, mp_range_end(last->range) - 1);
}

static bool is_of_glibc(const struct image_region *region) {
  return g_str_has_suffix(region->path, "/libc.so.6") || strstr(region->path, "/libc-2.");
}

// main_arena has an initializer, so it lies in the part of a module that the file backs. Its bins
// are all zeros until the first call of malloc.
enum walk_status find_glibc_arenas(struct glibc_walk *walk) {
  const size_t last_bin = offsetof(struct arena_fields, bins[BIN_COUNT - 1]);
  size_t known = 0, unknown = 0;
  bool is_libc_missing = false;
  FOR_EACH_REGION(region, walk->image) {
    if (!region->inode || !is_static_data(walk->image, region))
      continue;
    for (uint64_t at = region->range.start;
         at < mp_range_end(region->range) && known + unknown < MOST_MAIN_ARENAS;
         at += sizeof(uint64_t)) {
      const uint64_t *word = cached_bytes(walk->cache, at);
      struct arena_fields fields;
      is_libc_missing |= !word && is_of_glibc(region);
      if (!word)
        break;
      if (*word == at - CHUNK_HEADER && read_fields(walk, at - last_bin, &fields))
        ++*(add_main_arena(walk, region, at - last_bin, &fields) ? &known : &unknown);
    }
  }
  if (!known && is_libc_missing) {
    find_arenas_without_globals(walk);
    return WALK_DONE;
  }
  // Without its notes a core names no files. An arena then shows that the process uses glibc.
  if (!known && !unknown && is_truncated(walk)) {
    find_arenas_without_globals(walk);
    if (walk->arenas->len &&
        !((struct glibc_arena *)walk->arenas->pdata[walk->arenas->len - 1])->is_main)
      return WALK_DONE;
  }
  return known ? WALK_DONE : unknown ? WALK_UNKNOWN_VERSION : WALK_ABSENT;
}
