#include "resident/rss_sample.h"

#include "base/bytes.h"
#include "ledger/reading.h"
#include "os/mapping.h"
#include "resident/extent_list.h"
#include "resident/region_kinds.h"
#include "resident/thinning.h"

// NAMES is far more than a profile lists. SPARE_EXTENTS is for extents that are added meanwhile.
enum { NAMES = 256, SPARE_EXTENTS = 64 };
enum { DUMP_TRIES = 8 }; // For a sample that no mremap() overlaps.

struct sampling {
  struct memprof_picture rss_sample;
  struct mp_extent_lists lists;
  struct mp_region region, previous;
  struct mp_regions regions;
  mp_region_visitor *visit; // Or NULL.
  void *context;
  double untouched; // The estimated bytes of small blocks that are not resident.
  // Whether glibc serves malloc, and no region of the data segment has been met so far. That
  // segment lies below all mappings.
  bool lacks_data_segment;
  uint32_t arena_range_count;
  struct mp_range arena_ranges[MP_ARENA_RANGE_CAPACITY];
  uint32_t name_count;
  struct memprof_named names[NAMES];
  struct mp_listed_extent extents[];
};

// Adds bytes to a file's or mapping's name. Returns the name's index plus 1, or 0 if there is no
// room. In a full table, a new name replaces the smallest file if it is larger.
static uint32_t add_to_name(struct sampling *sampling, uint32_t part, const char *name,
                            uint64_t bytes) {
  struct memprof_named *smallest = NULL, *entry = sampling->names + sampling->name_count;
  while (entry-- > sampling->names && !(entry->part == part && mp_text_equal(entry->name, name)))
    if (entry->part == MEMPROF_IN_FILES && (!smallest || entry->bytes < smallest->bytes))
      smallest = entry;
  if (entry < sampling->names) {
    entry = sampling->name_count < NAMES          ? &sampling->names[sampling->name_count++]
            : smallest && smallest->bytes < bytes ? smallest
                                                  : NULL;
    if (!entry)
      return 0;
    *entry = (struct memprof_named){.part = part};
    mp_text_pad(entry->name, sizeof entry->name, name);
  }
  entry->bytes += bytes;
  return (uint32_t)(entry - sampling->names) + 1;
}

struct owner {
  uint32_t part;
  // May be set if `part` is MEMPROF_IN_MAPPINGS, and is otherwise NULL.
  struct mp_listed_extent *mapping;
};

static bool is_same(struct owner left, struct owner right) {
  return left.part == right.part &&
         (left.mapping ? left.mapping->mapper : 0) == (right.mapping ? right.mapping->mapper : 0);
}

static struct owner owner_of(struct mp_piece piece, uint32_t usual, bool in_file) {
  const uint32_t part = piece.mapping ? piece.mapping->part : usual;
  if (part == MEMPROF_IN_MAPPINGS)
    return in_file ? (struct owner){MEMPROF_IN_FILES, NULL} : (struct owner){part, piece.mapping};
  return (struct owner){piece.is_block ? MEMPROF_IN_HEAP : part, NULL};
}

static void add_bytes(struct sampling *sampling, struct owner owner, uint64_t bytes) {
  struct mp_region *region = &sampling->region;
  if (!bytes)
    return;
  sampling->rss_sample.parts[owner.part] += bytes;
  if (owner.part != MEMPROF_IN_PROFILER) {
    const double share = (double)bytes / (double)region->resident;
    sampling->rss_sample.shared += (uint64_t)(share * (double)region->shared);
    sampling->rss_sample.proportional += (uint64_t)(share * (double)region->proportional);
  }
  const char *name = owner.part == MEMPROF_IN_FILES      ? region->name
                     : owner.part == MEMPROF_IN_MAPPINGS ? mp_region_given_name(region)
                                                         : NULL;
  const uint32_t number = name ? add_to_name(sampling, owner.part, name, bytes) : 0;
  if (owner.mapping) {
    owner.mapping->bytes += bytes;
    owner.mapping->name = number;
  }
}

// Divides a region's resident bytes among its owners. Counting pages is slow, so the main owner,
// found by a Boyer-Moore majority vote on size, simply gets what the others leave.
static void add_region(struct sampling *sampling, uint32_t usual) {
  const struct mp_region *region = &sampling->region;
  const bool in_file = mp_region_is_file(region);
  struct mp_extent_lists ahead = sampling->lists;
  struct owner leader = {usual, NULL};
  uint64_t lead = 0, rest = region->resident;
  MP_FOR_EACH_PIECE(piece, &ahead, region->range) {
    const struct owner owner = owner_of(piece, usual, in_file);
    if (is_same(owner, leader))
      lead += piece.range.size;
    else if (piece.range.size > lead)
      leader = owner, lead = piece.range.size - lead;
    else
      lead -= piece.range.size;
  }
  MP_FOR_EACH_PIECE(piece, &sampling->lists, region->range) {
    const struct owner owner = owner_of(piece, usual, in_file);
    if (!rest || is_same(owner, leader))
      continue;
    const uint64_t bytes = mp_min(mp_regions_count(&sampling->regions, region, piece.range), rest);
    add_bytes(sampling, owner, bytes);
    rest -= bytes;
  }
  add_bytes(sampling, leader, rest);
  if (leader.part != MEMPROF_IN_PROFILER) {
    sampling->rss_sample.swapped += region->swapped;
    sampling->rss_sample.lazily_freed += region->lazily_freed;
  }
}

// Lists the current region, which is glibc's, for recorder/pins.h. That search needs no help with
// gaps of under 1 MiB.
static void add_arena_range(struct sampling *sampling) {
  if (sampling->region.resident >= MP_MIB && sampling->arena_range_count < MP_ARENA_RANGE_CAPACITY)
    sampling->arena_ranges[sampling->arena_range_count++] = sampling->region.range;
}

// The bytes from `start` to `end`, in the current region, that are not resident.
static uint64_t absent_bytes(struct sampling *sampling, uintptr_t start, uintptr_t end) {
  uint64_t bytes = 0;
  for (uintptr_t page = mp_round_down(start, MP_PAGE_SIZE); page < end; page += MP_PAGE_SIZE)
    if (!mp_regions_count(&sampling->regions, &sampling->region,
                          (struct mp_range){page, MP_PAGE_SIZE}))
      bytes += mp_min(page + MP_PAGE_SIZE, end) - mp_max(page, start);
  return bytes;
}

// Adds what the probes that begin in the region say about untouched small blocks. A region that is
// over 99% resident cannot change the result much, and is not worth reading the page map for.
static void add_probes(struct sampling *sampling) {
  const struct mp_region *region = &sampling->region;
  const uintptr_t end = mp_range_end(region->range);
  const bool has_holes = mp_excess(region->range.size, region->resident) > region->resident / 128;
  for (struct mp_extent_cursor *probes = &sampling->lists.probes;
       probes->next < probes->end && probes->next->start < end; probes->next++) {
    const struct mp_listed_extent *probe = probes->next;
    if (has_holes && probe->start >= region->range.start && probe->end > probe->start)
      sampling->untouched += (double)absent_bytes(sampling, probe->start, mp_min(probe->end, end)) /
                             (double)(probe->end - probe->start) * probe->probe_weight *
                             MP_PROBE_SPACING;
  }
}

// Only large blocks have had all their pages counted. Small blocks are taken to be resident, less
// the estimate of what is untouched, and up to the size of the allocator's resident memory.
static void add_small_blocks(struct memprof_picture *rss_sample, uint64_t large_bytes,
                             double untouched) {
  const uint64_t small = mp_excess(rss_sample->live, large_bytes);
  uint64_t *heap = &rss_sample->parts[MEMPROF_IN_HEAP],
           *rest = &rss_sample->parts[MEMPROF_IN_ALLOCATOR];
  const uint64_t both = *heap + *rest;
  *heap = mp_min(both, mp_min(*heap, large_bytes) +
                           (untouched < (double)small ? small - (uint64_t)untouched : 0));
  *rest = both - *heap;
}

static void credit_mapper(struct sampling *sampling, const struct mp_ledger_view *view,
                          const struct mp_listed_extent *extent, uint32_t rss_sample_number) {
  struct mp_mapper *mapper = mp_ledger_check(view, extent->mapper, sizeof *mapper);
  if (!mapper || !extent->bytes)
    return;
  const bool is_named = MP_LOAD(mapper->is_named);
  if (mapper->rss_sample_number != rss_sample_number) {
    mapper->rss_sample_number = rss_sample_number;
    mapper->bytes = 0;
    mp_fill(mapper->name, 0, is_named ? 0 : sizeof mapper->name);
  }
  mapper->bytes += extent->bytes;
  if (is_named && !extent->name) {
    char name[sizeof mapper->name] = "";
    add_to_name(sampling, MEMPROF_IN_MAPPINGS, mp_move(name, mapper->name, sizeof name - 1),
                extent->bytes);
  } else if (!is_named && extent->name && *mapper->name) {
    mp_text_widen(mapper->name, sizeof mapper->name, sampling->names[extent->name - 1].name);
  } else if (!is_named && extent->name) {
    mp_text_pad(mapper->name, sizeof mapper->name, sampling->names[extent->name - 1].name);
  }
}

// Lists the largest files, and then the largest named mappings.
static void rank_names(const struct sampling *sampling,
                       struct memprof_named ranked[2 * MP_NAMED_CAPACITY]) {
  mp_fill(ranked, 0, 2 * sizeof *ranked * MP_NAMED_CAPACITY);
  for (const struct memprof_named *named = sampling->names;
       named < sampling->names + sampling->name_count; named++)
    mp_rank_named(ranked + (named->part == MEMPROF_IN_FILES ? 0 : MP_NAMED_CAPACITY), named);
}

static void keep_as_highest(struct sampling *sampling, const struct mp_rss_sample_job *job) {
  struct mp_resident *resident = &job->view->header->resident;
  const uint32_t number = MP_LOAD(resident->rss_sample_number) + 1;
  for (const struct mp_listed_extent *extent = sampling->extents;
       extent < sampling->lists.mappings.end; extent++)
    credit_mapper(sampling, job->view, extent, number);
  rank_names(sampling, resident->named);
  resident->highest = sampling->rss_sample;
  resident->is_timed = job->trigger == MP_RSS_TIMER;
  MP_RELEASE(resident->rss_sample_number, number);
}

// Stores what each stack's mappings have resident now, from which a series tells their growth.
static void keep_for_dump(const struct sampling *sampling, const struct mp_ledger_view *view) {
  struct mp_resident *resident = &view->header->resident;
  const uint32_t number = MP_LOAD(resident->dump_number) + 1;
  for (const struct mp_listed_extent *extent = sampling->extents;
       extent < sampling->lists.mappings.end; extent++) {
    struct mp_mapper *mapper = mp_ledger_check(view, extent->mapper, sizeof *mapper);
    if (!mapper || !extent->bytes)
      continue;
    mapper->bytes_at_dump =
        extent->bytes + (mapper->dump_number == number ? mapper->bytes_at_dump : 0);
    mapper->dump_number = number;
  }
  MP_STORE(resident->dump_number, number);
}

static uint64_t total_of(const void *rss_sample) { return mp_rss_sample_total(rss_sample); }

// Appends the sample, thinning the series first if it is full. The times come from the ledger, so
// thinning may free no slot; the last sample is then overwritten.
static void keep_in_series(struct mp_resident *resident, const struct memprof_picture *rss_sample) {
  struct memprof_picture *list = resident->rss_samples;
  const struct mp_thinning how = {sizeof *list, rss_sample->time / (MP_RSS_SAMPLE_CAPACITY / 2) + 1,
                                  total_of, false};
  uint32_t count = MP_LOAD(resident->rss_sample_count);
  if (count >= MP_RSS_SAMPLE_CAPACITY)
    count = (uint32_t)mp_min(mp_thin_series(list, MP_RSS_SAMPLE_CAPACITY, how),
                             MP_RSS_SAMPLE_CAPACITY - 1);
  resident->last = list[count] = *rss_sample;
  resident->most_profiler = mp_max(resident->most_profiler, rss_sample->parts[MEMPROF_IN_PROFILER]);
  MP_RELEASE(resident->rss_sample_count, count + 1);
}

// Fills in the sample from the memory map. `view` is NULL without a ledger. Returns false if the
// map could not be read in full.
static bool measure(struct sampling *sampling, int folder, const char *prefix,
                    const struct mp_ledger_view *view) {
  mp_regions_open(&sampling->regions, folder, prefix);
  // [stack] comes last, so a map that was cut short by the process's end lacks it.
  bool has_stack = false;
  for (; mp_regions_next(&sampling->regions, &sampling->region);
       sampling->previous = sampling->region) {
    has_stack |= mp_text_equal(sampling->region.name, "[stack]");
    uint32_t usual = mp_region_part(&sampling->regions, &sampling->region, &sampling->previous);
    if (sampling->visit)
      sampling->visit(sampling->context, &sampling->region, usual);
    if (view && usual != MEMPROF_IN_ALLOCATOR &&
        mp_extents_may_lack_own(&sampling->lists, view, &sampling->region))
      usual = MEMPROF_IN_PROFILER;
    sampling->lacks_data_segment &= !mp_text_equal(sampling->region.name, "[heap]");
    if (sampling->lacks_data_segment && mp_region_may_be_main_heap(&sampling->region, usual))
      usual = MEMPROF_IN_ALLOCATOR;
    if (usual == MEMPROF_IN_ALLOCATOR)
      add_arena_range(sampling);
    if (mp_text_after(sampling->region.name, "/memfd:libmemprof-")) // The attached runtime.
      usual = MEMPROF_IN_PROFILER;
    if (sampling->region.resident || sampling->region.swapped)
      add_region(sampling, usual);
    add_probes(sampling);
  }
  add_small_blocks(&sampling->rss_sample, sampling->lists.block_bytes, sampling->untouched);
  if (sampling->rss_sample.flags & MEMPROF_PICTURE_UNKNOWN_HEAP)
    mp_rss_sample_forget_heap(&sampling->rss_sample);
  return mp_regions_close(&sampling->regions) && has_stack;
}

enum outcome { UNREADABLE, OVERLAPPED_REMAP, KEPT };

// With `may_repeat`, keeps no sample during which a mapping has moved.
static enum outcome take(const struct mp_rss_sample_job *job, bool may_repeat,
                         mp_region_visitor *visit, void *context) {
  struct mp_resident *resident = &job->view->header->resident;
  const uint32_t remaps = MP_ACQUIRE(resident->remaps_ended);
  const size_t capacity =
      mp_min(MP_ACQUIRE(resident->extent_count), job->ledger_size / sizeof(struct mp_extent)) +
      SPARE_EXTENTS;
  const size_t size = sizeof(struct sampling) + capacity * sizeof(struct mp_listed_extent);
  struct sampling *sampling = mp_map(size, "memprof RSS sample", 0);
  if (!sampling)
    return UNREADABLE;
  sampling->visit = visit;
  sampling->context = context;
  size_t steps = job->ledger_size / sizeof(struct mp_thread_totals);
  const struct mp_heap_size heap = mp_heap_size_with_inherited(job->view, &steps);
  struct memprof_picture *rss_sample = &sampling->rss_sample;
  *rss_sample = (struct memprof_picture){.time = job->now,
                                         .flags = MP_LOAD(resident->flags),
                                         .live = (uint64_t)heap.bytes,
                                         .rounding = (uint64_t)heap.rounding};
  sampling->lists = mp_extents_copy(job->view, sampling->extents, capacity);
  // After attaching, the program's older mappings would pass for the main heap too.
  sampling->lacks_data_segment =
      !(rss_sample->flags & MEMPROF_PICTURE_UNKNOWN_HEAP) &&
      (heap.bytes || MP_LOAD(job->view->header->malloc.peak_tracker.peak)) &&
      mp_text_equal(job->view->header->run.allocator, "glibc");
  const enum outcome outcome = !measure(sampling, job->folder, job->prefix, job->view) ? UNREADABLE
                               : may_repeat && MP_ACQUIRE(resident->remaps_begun) != remaps
                                   ? OVERLAPPED_REMAP
                                   : KEPT;
  if (outcome == KEPT) {
    mp_move(resident->arena_ranges, sampling->arena_ranges,
            sampling->arena_range_count * sizeof *sampling->arena_ranges);
    MP_STORE(resident->arena_range_count, sampling->arena_range_count);
    if (job->trigger == MP_RSS_DUMP)
      keep_for_dump(sampling, job->view);
    if (mp_rss_sample_is_highest(resident, mp_rss_sample_total(rss_sample), job->trigger))
      keep_as_highest(sampling, job);
    keep_in_series(resident, rss_sample);
  }
  mp_unmap(sampling, size);
  return outcome;
}

// A dump's sample is a point of a series, where a mapping that is missing once would not count as
// growing.
void mp_rss_sample_take(const struct mp_rss_sample_job *job) {
  for (int tries = job->trigger == MP_RSS_DUMP ? DUMP_TRIES : 1;
       take(job, --tries, NULL, NULL) == OVERLAPPED_REMAP;)
    ;
}

bool mp_rss_sample_take_visiting(const struct mp_rss_sample_job *job, mp_region_visitor *visit,
                                 void *context) {
  return take(job, false, visit, context) == KEPT;
}

bool mp_rss_sample_unrecorded(int folder, const struct mp_walked_heap *heap,
                              struct memprof_picture *rss_sample,
                              struct memprof_named named[2 * MP_NAMED_CAPACITY]) {
  const size_t count = heap ? heap->allocator_count + heap->large_block_count : 0,
               size = sizeof(struct sampling) + count * sizeof(struct mp_listed_extent);
  struct sampling *sampling = mp_map(size, "memprof RSS sample", 0);
  if (!sampling)
    return false;
  sampling->rss_sample.flags = heap ? MEMPROF_PICTURE_NO_ROUNDING : MEMPROF_PICTURE_UNKNOWN_HEAP;
  if (heap) {
    sampling->rss_sample.live = heap->live;
    sampling->lists =
        mp_extents_from_ranges(heap->allocator, heap->allocator_count, heap->large_blocks,
                               heap->large_block_count, sampling->extents);
  }
  const bool is_read = measure(sampling, folder, "", NULL);
  *rss_sample = sampling->rss_sample;
  rank_names(sampling, named);
  mp_unmap(sampling, size);
  return is_read;
}
