#include "heap/memory.h"

#include "base/bytes.h"

// Large enough to make the system call's cost negligible, and small enough for the L2 cache.
#define WINDOW_SIZE (128 * MP_KIB)
#define PAGE MP_SMALLEST_PAGE_SIZE

// An honest scan reads no byte more than three times: stacks are searched twice before they are
// scanned. The least limit covers tables of which only a little is used. Each call is charged too.
enum { READS_OF_EACH_BYTE = 8, CHARGE_FOR_CALL = 64, WORD = sizeof(uintptr_t) };
#define LEAST_LIMIT (256 * MP_MIB)

struct slice {
  size_t first, end;
  bool is_listed;
};

static const struct image_region_details *regions_of(const struct heap_memory *memory) {
  return memory->regions.items;
}

// Keeps the first failure.
static void fail(struct heap_memory *memory, enum memprof_marking outcome) {
  memory->outcome = memory->outcome == MEMPROF_MARKING_DONE ? outcome : memory->outcome;
  memory->bytes_left = 0;
}

// Counts bytes against the limit. Returns false if the scan has failed.
static bool charge(struct heap_memory *memory, size_t size) {
  if (size > memory->bytes_left)
    fail(memory, MEMPROF_MARKING_UNKNOWN_LAYOUT);
  memory->bytes_left = mp_excess(memory->bytes_left, size);
  return memory->outcome == MEMPROF_MARKING_DONE;
}

enum memprof_marking memory_open(struct heap_memory *memory, const struct process_image *image,
                                 struct spill_space *space) {
  *memory = (struct heap_memory){.image = image,
                                 .outcome = MEMPROF_MARKING_DONE,
                                 .slices.space = space,
                                 .pages.space = space,
                                 .buffers.space = space,
                                 .bytes_left = LEAST_LIMIT};
  const bool is_listed = image->list_regions(image, &memory->regions) && memory->regions.count;
  for (size_t index = 0; index < memory->regions.count; index++) {
    const struct mp_region *region = &regions_of(memory)[index].region;
    memory->bytes_left += READS_OF_EACH_BYTE * (region->resident + region->swapped);
  }
  if (!is_listed)
    fail(memory,
         memory->regions.has_failed ? MEMPROF_MARKING_NO_MEMORY : MEMPROF_MARKING_NO_ACCESS);
  else if (!spill_add(&memory->slices, memory->regions.count, sizeof(struct slice)) ||
           !spill_reserve(&memory->buffers, WINDOW_SIZE + PAGE))
    fail(memory, MEMPROF_MARKING_NO_MEMORY);
  return memory->outcome;
}

void memory_close(struct heap_memory *memory) {
  mp_list_drop(&memory->regions);
  spill_drop(&memory->slices);
  spill_drop(&memory->pages);
  spill_drop(&memory->buffers);
}

// A binary search among sorted items that begin with an mp_range. Returns the index of the first
// that ends after `address`, or `end`.
static size_t first_ending_after(const void *items, size_t size, size_t first, size_t end,
                                 uintptr_t address) {
  while (first < end) {
    const size_t middle = first + (end - first) / 2;
    if (mp_range_end(*(const struct mp_range *)((const char *)items + middle * size)) <= address)
      first = middle + 1;
    else
      end = middle;
  }
  return first;
}

static size_t first_region_after(const struct heap_memory *memory, uintptr_t address) {
  return first_ending_after(regions_of(memory), sizeof *regions_of(memory), 0,
                            memory->regions.count, address);
}

const struct image_region_details *memory_region_at(const struct heap_memory *memory,
                                                    uintptr_t address) {
  const size_t index = first_region_after(memory, address);
  return index < memory->regions.count && regions_of(memory)[index].region.range.start <= address
             ? &regions_of(memory)[index]
             : NULL;
}

struct listing {
  struct spill_array *pages;
  size_t first;
};

// Appends a range to the region's slice, or extends the last one.
static void add_pages(void *context, struct mp_range range) {
  const struct listing *listing = context;
  struct spill_array *pages = listing->pages;
  struct mp_range *last =
      pages->count > listing->first ? (struct mp_range *)pages->items + pages->count - 1 : NULL;
  if (last && mp_range_end(*last) == range.start)
    last->size += range.size;
  else
    SPILL_APPEND(pages, struct mp_range, range.start, range.size);
}

// Returns the region's first used range that ends after `address`, or an empty one. A region's
// pages are listed only when they are asked for, since that takes long for a huge reservation.
static struct mp_range used_in_region(struct heap_memory *memory, size_t index, uintptr_t address) {
  struct slice *slice = (struct slice *)memory->slices.items + index;
  if (!slice->is_listed) {
    struct listing listing = {&memory->pages, memory->pages.count};
    if (!memory->image->for_each_used(memory->image, &regions_of(memory)[index].region, add_pages,
                                      &listing))
      fail(memory, MEMPROF_MARKING_NO_ACCESS);
    if (memory->pages.space->has_failed)
      fail(memory, MEMPROF_MARKING_NO_MEMORY);
    *slice = (struct slice){listing.first, memory->pages.count, true};
  }
  const struct mp_range *pages = memory->pages.items;
  const size_t found = first_ending_after(pages, sizeof *pages, slice->first, slice->end, address);
  return found < slice->end ? pages[found] : (struct mp_range){0, 0};
}

// Returns the first used range that reaches into `wanted`, or one that lies outside. Ranges of
// adjacent regions are joined as far as `wanted` goes.
static struct mp_range find_used(struct heap_memory *memory, struct mp_range wanted) {
  struct mp_range found = {0, 0};
  for (size_t index = first_region_after(memory, wanted.start);
       index < memory->regions.count && charge(memory, 1); index++) {
    const uintptr_t start = regions_of(memory)[index].region.range.start;
    if (start >= mp_range_end(wanted) || (found.size && start != mp_range_end(found)))
      break;
    const struct mp_range next = used_in_region(memory, index, wanted.start);
    if (!found.size)
      found = next;
    else if (next.start == start)
      found.size += next.size;
  }
  return found;
}

struct mp_range memory_take_used(struct heap_memory *memory, struct mp_range *rest) {
  rest->size = mp_min(rest->size, UINTPTR_MAX - rest->start);
  const uintptr_t end = mp_range_end(*rest);
  if (!mp_range_holds(memory->last_used, rest->start) || mp_range_end(memory->last_used) < end)
    memory->last_used = find_used(memory, *rest);
  const uintptr_t start = mp_max(memory->last_used.start, rest->start),
                  stop = mp_min(mp_range_end(memory->last_used), end);
  const bool is_found = start < stop && memory->outcome == MEMPROF_MARKING_DONE;
  *rest = is_found ? (struct mp_range){stop, end - stop} : (struct mp_range){end, 0};
  return is_found ? (struct mp_range){start, stop - start} : *rest;
}

// Returns how many bytes were read. An unreadable page ends the read, and is no failure.
static size_t read_some(struct heap_memory *memory, uintptr_t address, void *to, size_t size) {
  const ssize_t got = memory->image->read(memory->image, address, to, size);
  if (!got && size) // The process has ended, or called exec.
    fail(memory, MEMPROF_MARKING_NO_ACCESS);
  return got < 0 ? 0 : (size_t)got;
}

// Whether an unreadable page may have data: it is protected, or is memfd_secret() memory. Others
// are guard pages, or lie beyond the end of a file.
static bool is_closed(const struct heap_memory *memory, uintptr_t address) {
  const struct image_region_details *details = memory_region_at(memory, address);
  return details &&
         (!details->region.is_readable || mp_text_after(details->region.name, "/secretmem"));
}

// Reads the window from the start of `used`, or skips a page that cannot be read. Returns how many
// bytes of the window may be handed out.
static size_t fill_window(struct heap_memory *memory, struct mp_range used, uintptr_t read_limit) {
  const uintptr_t end =
      mp_max(mp_range_end(used), mp_min(read_limit, mp_range_end(memory->last_used)));
  const size_t size =
      read_some(memory, used.start, memory->buffers.items, mp_min(end - used.start, WINDOW_SIZE));
  memory->window = (struct mp_range){used.start, size};
  memory->has_closed_pages |= !size && is_closed(memory, used.start);
  return size == WINDOW_SIZE && used.size > size ? size - WORD : size;
}

struct memory_view memory_take_new_view(struct heap_memory *memory, struct mp_range *rest,
                                        uintptr_t read_limit) {
  while (rest->size) {
    struct mp_range used = memory_take_used(memory, rest);
    if (!used.size)
      break;
    const uintptr_t end = mp_range_end(*rest);
    const bool is_there = mp_range_holds(memory->window, used.start) &&
                          mp_range_end(used) <= mp_range_end(memory->window);
    used.size = is_there ? used.size : mp_min(used.size, fill_window(memory, used, read_limit));
    const uintptr_t next = used.size ? mp_range_end(used) : mp_round_up(used.start + 1, PAGE);
    *rest = (struct mp_range){next, mp_excess(end, next)};
    if (charge(memory, used.size ?: PAGE) && used.size)
      return (struct memory_view){
          used, (const char *)memory->buffers.items + (used.start - memory->window.start),
          mp_range_end(memory->window) - mp_range_end(used)};
  }
  return (struct memory_view){{0, 0}, NULL, 0};
}

size_t memory_copy_used(struct heap_memory *memory, struct mp_range range, void *to) {
  size_t end = 0;
  charge(memory, CHARGE_FOR_CALL);
  for (struct mp_range rest = range, used; (used = memory_take_used(memory, &rest)).size;
       end = mp_range_end(used) - range.start)
    if (!memory_read(memory, used.start, (char *)to + (used.start - range.start), used.size))
      fail(memory, MEMPROF_MARKING_NO_ACCESS);
  return end;
}

bool memory_read(struct heap_memory *memory, uintptr_t address, void *to, size_t size) {
  return charge(memory, size + CHARGE_FOR_CALL) && read_some(memory, address, to, size) == size;
}

// Implements memory_words(). The window may have the word too, as for the header of a block.
static bool read_word(void *context, uintptr_t address, uintptr_t *word) {
  struct heap_memory *memory = context;
  char *const window = memory->buffers.items, *const page = window + WINDOW_SIZE;
  if (address % WORD || !charge(memory, WORD))
    return false;
  if (mp_range_holds(memory->window, address) &&
      mp_range_holds(memory->window, address + WORD - 1)) {
    __builtin_memcpy(word, window + (address - memory->window.start), WORD);
    return true;
  }
  const uintptr_t start = mp_round_down(address, PAGE);
  if (!mp_range_holds(memory->page, address))
    memory->page = (struct mp_range){start, memory_read(memory, start, page, PAGE) ? PAGE : 0};
  __builtin_memcpy(word, page + address % PAGE, WORD);
  return memory->page.size;
}

struct mp_word_source memory_words(struct heap_memory *memory) {
  return (struct mp_word_source){read_word, memory};
}
