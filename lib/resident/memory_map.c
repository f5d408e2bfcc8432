#include "resident/memory_map.h"

#include "base/bytes.h"
#include "base/print.h"
#include "os/system_call.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/ioctl.h>

// PAGE_LIMIT bounds the time for huge reservations. Rss and Anonymous are the required fields.
enum { PAGE_LIMIT = 1 << 28, REQUIRED_FIELDS = 2 };

// Bits of a pagemap entry.
enum { PRESENT_BIT = 63, SWAPPED_BIT = 62, EXCLUSIVE_BIT = 56 };

#define NOT_OPENED LONG_MIN

static long open_file(const struct mp_regions *regions, const char *name) {
  char path[64] = "";
  mp_append(path, sizeof path, "%s%s", regions->prefix, name);
  return MP_SYSTEM(openat, regions->folder, path, O_RDONLY | O_CLOEXEC);
}

void mp_regions_open(struct mp_regions *regions, int folder, const char *prefix) {
  regions->folder = folder;
  regions->prefix = prefix;
  regions->list = open_file(regions, regions->is_brief ? "maps" : "smaps");
  regions->has_failed = regions->list < 0;
  regions->page_map = NOT_OPENED;
  regions->pages_left = PAGE_LIMIT;
}

void mp_regions_adopt(struct mp_regions *regions, int list, int page_map) {
  regions->list = list;
  regions->page_map = page_map;
  regions->pages_left = PAGE_LIMIT;
}

bool mp_regions_close(struct mp_regions *regions) {
  if (regions->list >= 0)
    MP_SYSTEM(close, regions->list);
  if (regions->page_map >= 0)
    MP_SYSTEM(close, regions->page_map);
  return !regions->has_failed;
}

// Returns the index of the first newline from `at` on, or `end`. It skips words that have none, by
// the usual bit trick for finding a zero byte.
static size_t find_newline(const char *text, size_t at, size_t end) {
  const uint64_t ones = UINT64_MAX / UINT8_MAX;
  for (uint64_t word; at + sizeof word <= end; at += sizeof word) {
    __builtin_memcpy(&word, text + at, sizeof word);
    word ^= '\n' * ones;
    if ((word - ones) & ~word & ones << 7)
      break;
  }
  while (at < end && text[at] != '\n')
    at++;
  return at;
}

// Returns the next line, terminated in place, or NULL at the end. A line longer than the buffer
// loses its middle.
static const char *take_line(struct mp_regions *regions) {
  char *text = regions->text;
  for (size_t end = regions->next; !regions->has_failed;) {
    end = find_newline(text, end, regions->used);
    if (end < regions->used) {
      const char *line = text + regions->next;
      text[end] = '\0';
      regions->next = end + 1;
      return line;
    }
    end = mp_min(end - regions->next, sizeof regions->text / 2);
    mp_move(text, text + regions->next, end);
    const long got = MP_SYSTEM(read, regions->list, text + end, sizeof regions->text - end);
    regions->has_failed = got < 0;
    regions->next = 0;
    regions->used = got > 0 ? end + (size_t)got : 0;
    if (got <= 0)
      break;
  }
  return NULL;
}

static uintptr_t read_address(const char **text) {
  uintptr_t address = 0;
  for (char digit; (digit = **text) >= '0'; ++*text)
    address = address * 16 + (uintptr_t)(digit <= '9' ? digit - '0' : digit - 'a' + 10);
  *text += **text != '\0';
  return address;
}

static const char *after_spaces(const char *text) {
  while (*text == ' ')
    text++;
  return text;
}

static const char *next_field(const char *text) { return after_spaces(mp_text_find(text, ' ')); }

// Parses START-END PERMISSIONS OFFSET DEVICE INODE NAME, and returns the name.
static const char *read_heading(const char *line, struct mp_region *region) {
  const uintptr_t start = read_address(&line), end = read_address(&line);
  const bool is_whole = mp_text_find(line, ' ') - line == 4;
  mp_fill(region, 0, offsetof(struct mp_region, name));
  region->range = (struct mp_range){start, mp_excess(end, start)};
  region->is_accessible = !mp_text_after(line, "---");
  region->is_readable = *line == 'r';
  region->is_writable = is_whole && line[1] == 'w';
  region->is_private = is_whole && line[3] == 'p';
  region->is_executable = is_whole && line[2] == 'x';
  const char *offset = next_field(line), *inode = next_field(next_field(offset)),
             *name = next_field(inode);
  region->offset = read_address(&offset);
  region->inode = mp_text_read_decimal(&inode);
  mp_text_pad(region->name, sizeof region->name, name);
  return name;
}

// If the process changes its mappings while we read, the kernel may list an address twice.
static bool advance_past(struct mp_regions *regions, const struct mp_region *region) {
  const bool is_new = region->range.start >= regions->end;
  regions->end = is_new ? mp_range_end(region->range) : regions->end;
  return is_new;
}

const char *mp_regions_next_brief(struct mp_regions *regions, struct mp_region *region) {
  for (const char *line; (line = take_line(regions));) {
    const char *name = read_heading(line, region);
    if (advance_past(regions, region))
      return name;
  }
  return NULL;
}

// Returns what follows `name` at the start of the line, or NULL. Two letters rule out most lines.
MP_INLINE const char *after_name(const char *line, const char *name) {
  return line[0] == name[0] && line[1] == name[1] ? mp_text_after(line, name) : NULL;
}

MP_INLINE bool add_field(const char *line, const char *name, uint64_t *sum) {
  const char *rest = after_name(line, name);
  if (!rest)
    return false;
  rest = after_spaces(rest);
  *sum += mp_text_read_decimal(&rest) * MP_KIB;
  return true;
}

// Parses one line of smaps. Returns whether the line is one of the REQUIRED_FIELDS.
static bool read_field(const char *line, struct mp_region *region) {
  uint64_t huge = 0;
  if (add_field(line, "Rss:", &region->resident) ||
      add_field(line, "Anonymous:", &region->anonymous))
    return true;
  add_field(line, "Pss:", &region->proportional);
  region->has_referenced |= add_field(line, "Referenced:", &region->referenced);
  add_field(line, "Swap:", &region->swapped);
  add_field(line, "LazyFree:", &region->lazily_freed);
  add_field(line, "Shared_Clean:", &region->shared);
  add_field(line, "Shared_Dirty:", &region->shared);
  if (add_field(line, "Shared_Hugetlb:", &huge))
    region->shared += huge;
  add_field(line, "Private_Hugetlb:", &huge);
  region->resident += huge;
  region->proportional += huge;
  return false;
}

static void read_flags(const char *flags, struct mp_region *region) {
  for (; *flags; flags = mp_text_find(flags + 1, ' ')) {
    region->is_undumped |= !!mp_text_after(flags, " dd");
    region->is_unreserved |= !!mp_text_after(flags, " nr");
    region->shuns_huge_pages |= !!mp_text_after(flags, " nh");
    region->is_device |=
        mp_text_after(flags, " io") || mp_text_after(flags, " pf") || mp_text_after(flags, " mm");
    region->is_marked |= mp_text_after(flags, " rr") || mp_text_after(flags, " sr");
    region->has_guard |= !!mp_text_after(flags, " gu");
  }
}

// The flags are a region's last line.
static bool read_region(struct mp_regions *regions, struct mp_region *region) {
  for (const char *line; (line = take_line(regions));) {
    read_heading(line, region);
    const char *flags = NULL;
    unsigned required = 0;
    while ((line = take_line(regions)) && !(flags = after_name(line, "VmFlags:")))
      required += read_field(line, region);
    // Fail on an unknown format, or memory would be left out unnoticed.
    if ((regions->has_failed |= !flags || !region->range.size || required != REQUIRED_FIELDS))
      return false;
    read_flags(flags, region);
    if (advance_past(regions, region))
      return true;
  }
  return false;
}

// Whether the kernel would have the two regions as one, if it were not for their marks.
static bool continues(const struct mp_region *region, const struct mp_region *next) {
  return (region->is_marked || next->is_marked) && next->is_private && next->is_writable &&
         !next->inode && mp_range_end(region->range) == next->range.start &&
         region->is_executable == next->is_executable && region->is_undumped == next->is_undumped &&
         region->is_unreserved == next->is_unreserved &&
         region->shuns_huge_pages == next->shuns_huge_pages &&
         mp_text_equal(region->name, next->name);
}

// `is_marked` becomes that of the last piece, which decides about the next.
static void extend(struct mp_region *region, const struct mp_region *next) {
  region->range.size += next->range.size;
  region->resident += next->resident;
  region->anonymous += next->anonymous;
  region->shared += next->shared;
  region->proportional += next->proportional;
  region->swapped += next->swapped;
  region->lazily_freed += next->lazily_freed;
  region->referenced += next->referenced;
  region->has_guard |= next->has_guard;
  region->is_marked = next->is_marked;
}

bool mp_regions_next(struct mp_regions *regions, struct mp_region *region) {
  if (regions->has_ahead)
    mp_move(region, &regions->ahead, sizeof *region);
  else if (!read_region(regions, region))
    return false;
  regions->has_ahead = false;
  if (!regions->keeps_marks && region->is_private && region->is_writable && !region->inode)
    while ((regions->has_ahead = read_region(regions, &regions->ahead)) &&
           continues(region, &regions->ahead))
      extend(region, &regions->ahead);
  return true;
}

static void fill_buffer(struct mp_regions *regions) {
  regions->used -= regions->next;
  mp_move(regions->text, regions->text + regions->next, regions->used);
  regions->next = 0;
  for (long got = 1; got > 0 && regions->used < sizeof regions->text;) {
    got = MP_SYSTEM(read, regions->list, regions->text + regions->used,
                    sizeof regions->text - regions->used);
    regions->has_failed |= got < 0;
    regions->used += got > 0 ? (size_t)got : 0;
  }
}

// A field begins with a capital letter, and a region's first line with a lower-case hex digit.
bool mp_regions_peek(struct mp_regions *regions, size_t *place, struct mp_region *region) {
  const size_t after_ahead = SIZE_MAX;
  if (!*place && regions->has_ahead) {
    mp_move(region, &regions->ahead, sizeof *region);
    *place = after_ahead;
    return true;
  }
  if (!*place || *place == after_ahead) {
    fill_buffer(regions);
    *place = 0;
  }
  for (size_t end = *place; end < regions->used; end++) {
    if (regions->text[end] != '\n')
      continue;
    const char *line = regions->text + *place;
    *place = end + 1;
    if (*line >= 'A' && *line <= 'Z')
      continue;
    regions->text[end] = '\0';
    read_heading(line, region);
    regions->text[end] = '\n';
    return true;
  }
  return false;
}

static bool read_pages(struct mp_regions *regions, size_t first, size_t count) {
  const long got = regions->pages_left < count
                       ? 0
                       : MP_SYSTEM(pread64, regions->page_map, regions->pages,
                                   count * sizeof *regions->pages, first * sizeof *regions->pages);
  regions->first_page = first;
  regions->page_count = got > 0 ? (size_t)got / sizeof *regions->pages : 0;
  regions->pages_left -= regions->page_count;
  return !(regions->has_failed |= !regions->page_count);
}

// The kernel's struct pm_scan_arg.
struct scan {
  uint64_t size, flags, start, end, walk_end, ranges, range_capacity, page_limit;
  uint64_t inverted, required, any_of, returned;
};
#define PAGE_MAP_SCAN _IOWR('f', 16, struct scan)
enum { IS_PRESENT = 1 << 3, IS_SWAPPED = 1 << 4, IS_PAGE_OF_ZEROS = 1 << 5 };

// The kernel's struct page_region has three words. Below 64 pages, plain reads are as quick.
enum { RANGE_WORDS = 3, LEAST_SCANNED_PAGES = 64 };

// Visits the pages of those kinds with the PAGEMAP_SCAN ioctl, which skips holes quickly. Returns
// false if the kernel lacks it (before Linux 6.7).
static bool scan_pages(struct mp_regions *regions, struct mp_range range, uint64_t kinds,
                       mp_page_range_visitor *visit, void *context) {
  struct scan scan = {.size = sizeof scan,
                      .walk_end = range.start,
                      .end = mp_range_end(range),
                      .ranges = (uintptr_t)regions->pages,
                      .range_capacity = MP_COUNT(regions->pages) / RANGE_WORDS,
                      .inverted = IS_PAGE_OF_ZEROS,
                      .required = IS_PAGE_OF_ZEROS,
                      .any_of = kinds};
  regions->page_count = 0;
  while ((scan.start = scan.walk_end) < scan.end) {
    const long ranges = MP_SYSTEM(ioctl, regions->page_map, PAGE_MAP_SCAN, &scan);
    if (ranges < 0 || scan.walk_end <= scan.start) {
      regions->has_failed |= scan.start != range.start;
      return regions->has_failed;
    }
    for (const uint64_t *pages = regions->pages; pages < regions->pages + RANGE_WORDS * ranges;
         pages += RANGE_WORDS)
      visit(context, (struct mp_range){pages[0], pages[1] - pages[0]});
  }
  return true;
}

static bool open_page_map(struct mp_regions *regions) {
  if (regions->page_map == NOT_OPENED)
    regions->page_map = open_file(regions, "pagemap");
  return regions->page_map >= 0;
}

// The pagemap entry of a page, or 0 on failure.
static uint64_t page_entry(struct mp_regions *regions, const struct mp_region *region,
                           size_t page) {
  const size_t last = mp_range_end(region->range) / MP_PAGE_SIZE;
  return page - regions->first_page < regions->page_count ||
                 read_pages(regions, page, mp_min(last - page, MP_COUNT(regions->pages)))
             ? regions->pages[page - regions->first_page]
             : 0;
}

static void add_size(void *sum, struct mp_range pages) { *(uint64_t *)sum += pages.size; }

// A page that was only read maps the kernel's shared zero page. It shows as present but not
// exclusive, and is not part of the RSS.
uint64_t mp_regions_count(struct mp_regions *regions, const struct mp_region *region,
                          struct mp_range range) {
  const uint64_t wanted = (uint64_t)1 << PRESENT_BIT | (uint64_t)!region->shared << EXCLUSIVE_BIT;
  uint64_t bytes = 0;
  regions->has_failed |= !open_page_map(regions);
  if (range.size >= LEAST_SCANNED_PAGES * MP_PAGE_SIZE &&
      scan_pages(regions, range, IS_PRESENT, add_size, &bytes))
    return bytes;
  for (size_t page = range.start / MP_PAGE_SIZE;
       page < mp_range_end(range) / MP_PAGE_SIZE && !regions->has_failed; page++)
    bytes += (page_entry(regions, region, page) & wanted) == wanted ? MP_PAGE_SIZE : 0;
  return bytes;
}

bool mp_regions_for_each_used(struct mp_regions *regions, const struct mp_region *region,
                              mp_page_range_visitor *visit, void *context) {
  if (region->is_device || !(region->resident | region->swapped))
    return true;
  if (region->resident == region->range.size) {
    visit(context, region->range);
    return true;
  }
  if (!open_page_map(regions))
    return false;
  if (scan_pages(regions, region->range, IS_PRESENT | (region->swapped ? IS_SWAPPED : 0), visit,
                 context))
    return !regions->has_failed;
  const uint64_t wanted = (uint64_t)1 << PRESENT_BIT | (uint64_t)!!region->swapped << SWAPPED_BIT;
  for (uintptr_t page = region->range.start;
       page < mp_range_end(region->range) && !regions->has_failed; page += MP_PAGE_SIZE)
    if (page_entry(regions, region, page / MP_PAGE_SIZE) & wanted)
      visit(context, (struct mp_range){page, MP_PAGE_SIZE});
  return !regions->has_failed;
}
