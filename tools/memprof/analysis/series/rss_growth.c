#include "analysis/series/rss_growth.h"

#include "base/compiler.h"
#include "format/raw_writer.h"
#include "profile/resident.h"
#include "support/units.h"

#include <stdlib.h>

// A part that keeps rising is listed from LEAST_STEADY_RISE on, which is above the steps in which
// allocators and the kernel's read-ahead take pages. Any other needs NOTABLE_RESIDENT. Neither is
// listed if it rose by less than 1/50 of the part that rose most.
enum { LEAST_STEADY_RISE = 256 << 10, LARGEST_RISE_DIVISOR = 50 };

static uint64_t size_of(const struct memprof_picture *rss_sample, unsigned part) {
  switch (part) {
  case MEMPROF_IN_OTHER:
    return mp_excess(rss_sample->parts[part], rss_sample->malloc_memory);
  case FOLLOWED_MALLOC:
    return rss_sample->malloc_memory;
  case FOLLOWED_LAZILY_FREED:
    return rss_sample->lazily_freed;
  case FOLLOWED_SWAPPED:
    return rss_sample->swapped;
  case FOLLOWED_TOTAL:
    return mp_rss_sample_total(rss_sample);
  default:
    return rss_sample->parts[part];
  }
}

static int larger_rise_first(const void *left, const void *right) {
  const struct followed_part *first = left, *second = right;
  return COMPARE(MAX(first->part, FOLLOWED_MALLOC), MAX(second->part, FOLLOWED_MALLOC))
             ?: COMPARE(second->rise, first->rise) ?: COMPARE(first->part, second->part);
}

struct rss_growth *find_rss_growth(const uint64_t *times,
                                   const struct memprof_picture *const *rss_samples, size_t count,
                                   uint64_t sample_interval) {
  struct followed_part all[FOLLOWED_COUNT];
  uint64_t largest = 0;
  for (unsigned part = 0; part < FOLLOWED_COUNT; part++) {
    uint64_t *sizes = g_new(uint64_t, count);
    for (size_t index = 0; index < count; index++)
      sizes[index] = size_of(rss_samples[index], part);
    // Sampling blurs only the line between the heap and the allocator.
    all[part] = (struct followed_part){
        part, sizes, mp_excess(sizes[count - 1], sizes[0]),
        trend_of(times, sizes, count, part <= MEMPROF_IN_ALLOCATOR ? sample_interval : 0)};
    largest = MAX(largest, part == FOLLOWED_TOTAL ? 0 : all[part].rise);
  }
  struct rss_growth *self = g_new0(struct rss_growth, 1);
  self->total = all[FOLLOWED_TOTAL];
  for (const struct followed_part *part = all; part < all + FOLLOWED_TOTAL; part++) {
    const uint64_t least = part->trend.kind ? LEAST_STEADY_RISE : NOTABLE_RESIDENT;
    if (part->rise >= MAX(least, largest / LARGEST_RISE_DIVISOR))
      self->parts[self->count++] = *part;
    else
      g_free(part->sizes);
  }
  qsort(self->parts, self->count, sizeof *self->parts, larger_rise_first);
  return self;
}

void rss_growth_free(struct rss_growth *self) {
  if (!self)
    return;
  g_free(self->total.sizes);
  for (size_t index = 0; index < self->count; index++)
    g_free(self->parts[index].sizes);
  g_free(self);
}
