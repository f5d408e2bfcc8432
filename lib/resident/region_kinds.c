#include "resident/region_kinds.h"

#include "base/bytes.h"
#include "os/process.h"

#define LARGEST_GUARD MP_MIB // A larger inaccessible region is a reservation, not a stack guard.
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

static bool is_plain(const struct mp_region *region) {
  return !*region->name && region->is_private;
}

// A glibc arena is writable memory up to the next 64 MiB boundary, perhaps ending in an
// inaccessible reserve. Go's heap has the same shape, but lies at low addresses.
static bool has_shape_of_arena(struct mp_regions *regions, const struct mp_region *first) {
  if (!is_plain(first) || !first->is_writable || first->range.start < MAPPING_AREA / 64)
    return false;
  struct mp_region next;
  uintptr_t end = mp_range_end(first->range);
  for (size_t place = 0; end % MP_ARENA_ALIGNMENT; end = mp_range_end(next.range))
    if (!mp_regions_peek(regions, &place, &next) || next.range.start != end || !is_plain(&next) ||
        (next.is_accessible ? !next.is_writable
                            : mp_range_end(next.range) % MP_ARENA_ALIGNMENT != 0) ||
        mp_range_end(next.range) > mp_round_up(end, MP_ARENA_ALIGNMENT))
      return false;
  return true;
}

// Most versions of glibc map an arena with MAP_NORESERVE. 2.41 does not. Other allocators use
// that flag too, and so do our own mappings, which may come to lie right after theirs.
static bool is_in_arena(struct mp_regions *regions, const struct mp_region *region,
                        const struct mp_region *previous) {
  if (region->range.start % MP_ARENA_ALIGNMENT)
    return mp_range_end(previous->range) == region->range.start && previous->is_in_arena &&
           region->is_unreserved == previous->is_unreserved &&
           (!region->is_undumped || has_shape_of_arena(regions, region));
  return !region->is_undumped && (region->is_unreserved || (!region->shuns_huge_pages &&
                                                            has_shape_of_arena(regions, region)));
}

static uint32_t usual_part(const struct mp_region *region, const struct mp_region *previous) {
  const bool follows = mp_range_end(previous->range) == region->range.start;
  if (mp_text_after(region->name, "/memfd:memprof "))
    return MEMPROF_IN_PROFILER;
  if (is_shared_memory(region))
    return MEMPROF_IN_MAPPINGS;
  if (mp_region_is_file(region) || mp_text_after(region->name, "[v"))
    return region->is_private && (region->is_writable || 2 * region->anonymous > region->resident)
               ? MEMPROF_IN_STATIC
               : MEMPROF_IN_FILES;
  if (mp_text_equal(region->name, "[heap]") || region->is_in_arena)
    return MEMPROF_IN_ALLOCATOR;
  if (mp_text_equal(region->name, "[stack]"))
    return MEMPROF_IN_STACKS;
  if (region->is_undumped)
    return MEMPROF_IN_PROFILER;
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
  const uint32_t part = usual_part(region, previous);
  region->is_in_arena &= part == MEMPROF_IN_ALLOCATOR;
  return part;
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
