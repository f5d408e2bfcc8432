#include "resident/region_kinds.h"

#include "base/bytes.h"
#include "os/process.h"

#define LARGEST_GUARD MP_MIB // A larger inaccessible region is a reservation, not a stack guard.
// With glibc.malloc.hugetlb=2, glibc 2.35 to 2.41 make each heap of an arena four huge pages long.
#define HUGETLB_ARENA_ALIGNMENT (4 * MP_HUGE_PAGE_SIZE)
// glibc's heap_info has the arena, the previous heap and the size in use, in that order.
enum { HEAP_SIZE_OFFSET = 2 * sizeof(uintptr_t), LARGEST_HEAP_HEADER = 256 };
// The kernel places mappings above this address.
#define MAPPING_AREA ((uintptr_t)1 << (mp_process_address_bits() - 1))

static bool starts_with_any(const char *text, const char *const *prefixes) {
  while (*prefixes && !mp_text_after(text, *prefixes))
    prefixes++;
  return *prefixes;
}

static const char *const nameless[] = {"/dev/zero", "/SYSV", "/anon_hugepage", NULL};
static const char *const named_memory[] = {"/memfd:", "/dev/shm/", "/dev/hugepages/",
                                           "[anon_shmem:", NULL};

static bool is_shared_memory(const struct mp_region *region) {
  return starts_with_any(region->name, nameless) || starts_with_any(region->name, named_memory);
}

bool mp_region_is_file(const struct mp_region *region) {
  return *region->name && *region->name != '[' && !is_shared_memory(region);
}

// Whether the region is private, anonymous memory, of normal or of huge pages.
static bool is_plain(const struct mp_region *region) {
  return region->is_private && (!*region->name || mp_text_after(region->name, "/anon_hugepage"));
}

enum shape { NO_ARENA, FULL_ARENA, GROWING_ARENA };

// A heap of a glibc arena is writable memory up to the next multiple of `alignment`, perhaps ending
// in an inaccessible reserve. Go's heap has the same shape, but lies at low addresses.
static enum shape shape_of(struct mp_regions *regions, const struct mp_region *first,
                           size_t alignment) {
  if (!is_plain(first) || !first->is_writable || first->range.start < MAPPING_AREA / 64)
    return NO_ARENA;
  struct mp_region next = {.is_accessible = true};
  uintptr_t end = mp_range_end(first->range);
  for (size_t place = 0; end % alignment; end = mp_range_end(next.range))
    if (!mp_regions_peek(regions, &place, &next) || next.range.start != end || !is_plain(&next) ||
        (next.is_accessible ? !next.is_writable : mp_range_end(next.range) % alignment != 0) ||
        mp_range_end(next.range) > mp_round_up(end, alignment))
      return NO_ARENA;
  return next.is_accessible ? FULL_ARENA : GROWING_ARENA;
}

// Whether a heap with the smaller alignment begins here. Many a mapping is so aligned by chance, so
// the shape of a full heap needs further evidence.
static bool begins_small_heap(struct mp_regions *regions, const struct mp_region *region,
                              bool follows_arena) {
  if (region->range.start % HUGETLB_ARENA_ALIGNMENT || region->is_undumped ||
      region->shuns_huge_pages)
    return false;
  const enum shape shape = shape_of(regions, region, HUGETLB_ARENA_ALIGNMENT);
  return shape == GROWING_ARENA ||
         (shape == FULL_ARENA && (region->is_unreserved || follows_arena || *region->name));
}

// Most versions of glibc map an arena with MAP_NORESERVE. 2.41 does not. Other allocators use
// that flag too, and so do our own mappings, which may come to lie right after theirs.
static bool is_in_arena(struct mp_regions *regions, const struct mp_region *region,
                        const struct mp_region *previous) {
  const bool follows_arena =
      mp_range_end(previous->range) == region->range.start && previous->is_in_arena;
  if (begins_small_heap(regions, region, follows_arena))
    return true;
  if (region->range.start % MP_ARENA_ALIGNMENT)
    return follows_arena && region->is_unreserved == previous->is_unreserved &&
           (previous->is_accessible || region->range.start % HUGETLB_ARENA_ALIGNMENT) &&
           (!region->is_undumped || shape_of(regions, region, MP_ARENA_ALIGNMENT));
  return !region->is_undumped &&
         (region->is_unreserved ||
          (!region->shuns_huge_pages && shape_of(regions, region, MP_ARENA_ALIGNMENT)));
}

// Each heap of an arena begins with a pointer to the arena, which lies right after that header in
// the arena's first heap.
static bool is_heap_at(uintptr_t heap, mp_word_reader *read, void *context) {
  uintptr_t arena, again;
  if (!read(context, heap, &arena))
    return false;
  const uintptr_t offset = mp_untagged(arena) % HUGETLB_ARENA_ALIGNMENT;
  return offset && offset <= LARGEST_HEAP_HEADER &&
         read(context, mp_untagged(arena) - offset, &again) && again == arena;
}

// A region that does not begin a heap has been split from one, as by mprotect() or madvise(). It
// must lie within that heap's size, or what follows an arena by chance would count as part of it.
bool mp_region_has_arena_header(const struct mp_region *region, mp_word_reader *read,
                                void *context) {
  const uintptr_t start = region->range.start;
  if (start % HUGETLB_ARENA_ALIGNMENT == 0 && is_heap_at(start, read, context))
    return true;
  static const size_t alignments[] = {HUGETLB_ARENA_ALIGNMENT, MP_ARENA_ALIGNMENT};
  for (size_t index = 0; index < MP_COUNT(alignments); index++) {
    const uintptr_t heap = mp_round_down(start, alignments[index]);
    uintptr_t size;
    if (is_heap_at(heap, read, context) && read(context, heap + HEAP_SIZE_OFFSET, &size) &&
        start - heap < size)
      return true;
  }
  return false;
}

uint32_t mp_region_usual_part(const struct mp_region *region, const struct mp_region *previous) {
  const bool follows = mp_range_end(previous->range) == region->range.start;
  if (mp_text_after(region->name, "/memfd:memprof "))
    return MEMPROF_IN_PROFILER;
  if (is_shared_memory(region))
    return region->is_in_arena && is_plain(region) ? MEMPROF_IN_ALLOCATOR : MEMPROF_IN_MAPPINGS;
  if (mp_region_is_file(region) || mp_text_after(region->name, "[v"))
    return region->is_private && (region->is_writable || 2 * region->anonymous > region->resident)
               ? MEMPROF_IN_STATIC
               : MEMPROF_IN_FILES;
  if (mp_text_equal(region->name, "[heap]") || region->is_in_arena)
    return MEMPROF_IN_ALLOCATOR;
  if (mp_text_equal(region->name, "[stack]"))
    return MEMPROF_IN_STACKS;
  if (region->has_guard || (region->shuns_huge_pages && region->range.start >= MAPPING_AREA) ||
      (follows && !previous->is_accessible && previous->range.size <= LARGEST_GUARD))
    return MEMPROF_IN_STACKS;
  return follows && mp_region_is_file(previous) && previous->is_writable && previous->is_private
             ? MEMPROF_IN_STATIC
             : MEMPROF_IN_OTHER;
}

uint32_t mp_region_part(struct mp_regions *regions, struct mp_region *region,
                        const struct mp_region *previous) {
  region->is_in_arena = is_in_arena(regions, region, previous);
  const uint32_t part = mp_region_usual_part(region, previous);
  region->is_in_arena &= part == MEMPROF_IN_ALLOCATOR;
  return part;
}

// glibc maps 1 MiB or more at a time, and the loader far less. Go's heap lies at lower addresses.
bool mp_region_may_be_main_heap(const struct mp_region *region, uint32_t part) {
  return (part == MEMPROF_IN_OTHER || part == MEMPROF_IN_MAPPINGS) && is_plain(region) &&
         region->is_writable && region->range.size >= MP_MIB / 2 &&
         region->range.start >= MAPPING_AREA / 64;
}

const char *mp_region_given_name(struct mp_region *region) {
  static const char deleted[] = " (deleted)";
  const size_t length = mp_text_length(region->name), rest = mp_excess(length, sizeof deleted - 1);
  if (!starts_with_any(region->name, named_memory) || *region->name == '[')
    return NULL;
  if (mp_text_equal(region->name + rest, deleted))
    region->name[rest] = '\0';
  return region->name + (mp_text_after(region->name, "/memfd:") ? 1 : 0);
}
