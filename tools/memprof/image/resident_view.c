#include "image/resident_view.h"

#include "support/cpu_time.h"

#include <string.h>

enum { CLOCK_PERIOD = 64 }; // Reads between two looks at the clock, which takes a system call.

// Returns the index of the first resident range that ends after `address`.
static guint first_range_after(const struct resident_view *view, uint64_t address) {
  guint low = 0, high = view->ranges->len;
  while (low < high) {
    const guint middle = low + (high - low) / 2;
    if (mp_range_end(g_array_index(view->ranges, struct mp_range, middle)) <= address)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

// Returns the part of resident range `index` that lies in `wanted`. It is empty past the last one.
static struct mp_range overlap(const struct resident_view *view, guint index,
                               struct mp_range wanted) {
  if (index >= view->ranges->len)
    return (struct mp_range){0, 0};
  const struct mp_range range = g_array_index(view->ranges, struct mp_range, index);
  const uint64_t start = MAX(range.start, wanted.start);
  return (struct mp_range){start, mp_excess(MIN(mp_range_end(range), mp_range_end(wanted)), start)};
}

static uint64_t resident_bytes(const struct process_image *image, struct mp_range pages) {
  const struct resident_view *view = (const struct resident_view *)image;
  uint64_t bytes = 0;
  struct mp_range part;
  for (guint index = first_range_after(view, pages.start);
       (part = overlap(view, index, pages)).size; index++)
    bytes += part.size;
  return bytes;
}

static ssize_t read_resident(const struct process_image *image, uint64_t at, void *to,
                             size_t size) {
  struct resident_view *view = (struct resident_view *)image;
  if (++view->reads % CLOCK_PERIOD == 0)
    view->has_expired |= own_cpu_time() > view->deadline;
  if (view->has_expired || !image_region_at(image, at))
    return -1;
  memset(to, 0, size);
  struct mp_range part;
  for (guint index = first_range_after(view, at);
       (part = overlap(view, index, (struct mp_range){at, size})).size; index++)
    if (!image_read(&view->live->image, part.start, (char *)to + (part.start - at), part.size))
      return -1;
  return (ssize_t)size;
}

// Appends resident pages, or extends the last range.
static void add_pages(void *context, struct mp_range pages) {
  GArray *ranges = context;
  struct mp_range *last =
      ranges->len ? &g_array_index(ranges, struct mp_range, ranges->len - 1) : NULL;
  if (last && mp_range_end(*last) == pages.start)
    last->size += pages.size;
  else
    g_array_append_val(ranges, pages);
}

bool resident_view_open(struct resident_view *view, struct live_image *live, gint64 cpu_limit) {
  const struct process_image *process = &live->image;
  *view = (struct resident_view){.image = {.read = read_resident,
                                           .resident_bytes = resident_bytes,
                                           .regions = process->regions,
                                           .modules = process->modules,
                                           .program = process->program},
                                 .live = live,
                                 .ranges = g_array_new(FALSE, FALSE, sizeof(struct mp_range)),
                                 .deadline = own_cpu_time() + cpu_limit};
  struct mp_list list = {0};
  bool is_listed = process->list_regions(process, &list);
  struct image_region_details *details = list.items;
  for (size_t index = 0; is_listed && index < list.count; index++) {
    struct mp_region *region = &details[index].region;
    region->swapped = 0; // So that only resident pages are visited.
    is_listed =
        own_cpu_time() <= view->deadline &&
        (!region->is_private || process->for_each_used(process, region, add_pages, view->ranges));
  }
  mp_list_drop(&list);
  return is_listed;
}

void resident_view_close(struct resident_view *view) { g_array_unref(view->ranges); }
