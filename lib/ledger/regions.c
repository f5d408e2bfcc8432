#include "ledger/regions.h"

#include "common/bytes.h"
#include "common/print.h"
#include "common/system_call.h"

#include <fcntl.h>
#include <sys/ioctl.h>

enum { PAGE_LIMIT = 1 << 28, PRESENT_BIT = 63, EXCLUSIVE_BIT = 56, FIELDS_BEFORE_NAME = 4 };

static long open_file(struct mp_regions *regions, const char *name) {
  char path[64] = "";
  mp_append(path, sizeof path, "%s%s", regions->prefix, name);
  const long file = MP_SYSTEM(openat, regions->folder, path, O_RDONLY | O_CLOEXEC);
  regions->has_failed |= file < 0;
  return file;
}

void mp_regions_open(struct mp_regions *regions, int folder, const char *prefix) {
  regions->folder = folder;
  regions->prefix = prefix;
  regions->list = open_file(regions, "smaps");
  regions->page_map = -1;
  regions->pages_left = PAGE_LIMIT;
}

bool mp_regions_close(struct mp_regions *regions) {
  if (regions->list >= 0)
    MP_SYSTEM(close, regions->list);
  if (regions->page_map >= 0)
    MP_SYSTEM(close, regions->page_map);
  return !regions->has_failed;
}

// Ends the next line in the buffer and returns it, or NULL. One that does not fit loses its middle.
static const char *take_line(struct mp_regions *regions) {
  char *text = regions->text;
  for (size_t end = regions->next; !regions->has_failed;) {
    while (end < regions->used && text[end] != '\n')
      end++;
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

// START-END PERMISSIONS OFFSET DEVICE INODE NAME
static void read_heading(const char *line, struct mp_region *region) {
  const uintptr_t start = read_address(&line), end = read_address(&line);
  const bool is_whole = mp_text_find(line, ' ') - line == 4;
  mp_fill(region, 0, offsetof(struct mp_region, name));
  region->range = (struct mp_range){start, mp_excess(end, start)};
  region->is_accessible = !mp_text_after(line, "---");
  region->is_writable = is_whole && line[1] == 'w';
  region->is_private = is_whole && line[3] == 'p';
  for (int field = 0; field < FIELDS_BEFORE_NAME; field++)
    line = after_spaces(mp_text_find(line, ' '));
  mp_text_pad(region->name, sizeof region->name, line);
}

static bool add_field(const char *line, const char *name, uint64_t *sum) {
  const char *rest = *line == *name ? mp_text_after(line, name) : NULL;
  if (!rest)
    return false;
  rest = after_spaces(rest);
  *sum += mp_text_read_decimal(&rest) * MP_KIB;
  return true;
}

static void read_field(const char *line, struct mp_region *region) {
  uint64_t huge = 0;
  add_field(line, "Rss:", &region->resident);
  add_field(line, "Pss:", &region->proportional);
  add_field(line, "Anonymous:", &region->anonymous);
  add_field(line, "Shared_Clean:", &region->shared);
  add_field(line, "Shared_Dirty:", &region->shared);
  if (add_field(line, "Shared_Hugetlb:", &huge))
    region->shared += huge;
  add_field(line, "Private_Hugetlb:", &huge);
  region->resident += huge;
  region->proportional += huge;
}

static void read_flags(const char *flags, struct mp_region *region) {
  for (; *flags; flags = mp_text_find(flags + 1, ' ')) {
    region->is_undumped |= !!mp_text_after(flags, " dd");
    region->is_unreserved |= !!mp_text_after(flags, " nr");
    region->shuns_huge_pages |= !!mp_text_after(flags, " nh");
    region->has_guard |= !!mp_text_after(flags, " gu");
  }
}

// The flags are a region's last line.
bool mp_regions_next(struct mp_regions *regions, struct mp_region *region) {
  for (const char *line; (line = take_line(regions));) {
    read_heading(line, region);
    const char *flags = NULL;
    while ((line = take_line(regions)) && !(flags = mp_text_after(line, "VmFlags:")))
      read_field(line, region);
    if (!flags)
      return false;
    read_flags(flags, region);
    if (region->range.start >= regions->end) {
      regions->end = mp_range_end(region->range);
      return true;
    }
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
  uint64_t size, flags, start, end, walk_end, runs, run_capacity, page_limit;
  uint64_t inverted, required, any_of, returned;
};
#define PAGE_MAP_SCAN _IOWR('f', 16, struct scan)
enum { IS_PRESENT = 1 << 3, IS_PAGE_OF_ZEROS = 1 << 5, RUN_WORDS = 3, LEAST_SCANNED_PAGES = 64 };

// It passes over holes. Returns false if the kernel cannot do it.
static bool scan_pages(struct mp_regions *regions, struct mp_range range, uint64_t *bytes) {
  struct scan scan = {.size = sizeof scan,
                      .walk_end = range.start,
                      .end = mp_range_end(range),
                      .runs = (uintptr_t)regions->pages,
                      .run_capacity = MP_COUNT(regions->pages) / RUN_WORDS,
                      .inverted = IS_PAGE_OF_ZEROS,
                      .required = IS_PRESENT | IS_PAGE_OF_ZEROS,
                      .returned = IS_PRESENT};
  regions->page_count = *bytes = 0;
  while ((scan.start = scan.walk_end) < scan.end) {
    const long runs = MP_SYSTEM(ioctl, regions->page_map, PAGE_MAP_SCAN, &scan);
    if (runs < 0 || scan.walk_end <= scan.start)
      return false;
    for (long run = 0; run < runs; run++)
      *bytes += regions->pages[RUN_WORDS * run + 1] - regions->pages[RUN_WORDS * run];
  }
  return true;
}

// A page that was only read is the kernel's page of zeros: present, not exclusive and not resident.
uint64_t mp_regions_count(struct mp_regions *regions, const struct mp_region *region,
                          struct mp_range range) {
  const uint64_t wanted = (uint64_t)1 << PRESENT_BIT | (uint64_t)!region->shared << EXCLUSIVE_BIT;
  const size_t last = mp_range_end(region->range) / MP_PAGE_SIZE;
  uint64_t count = 0, bytes;
  if (regions->page_map < 0 && !regions->has_failed)
    regions->page_map = open_file(regions, "pagemap");
  if (range.size >= LEAST_SCANNED_PAGES * MP_PAGE_SIZE && scan_pages(regions, range, &bytes))
    return bytes;
  for (size_t page = range.start / MP_PAGE_SIZE;
       page < mp_range_end(range) / MP_PAGE_SIZE && !regions->has_failed; page++)
    if (page - regions->first_page < regions->page_count ||
        read_pages(regions, page, mp_min(last - page, MP_COUNT(regions->pages))))
      count += (regions->pages[page - regions->first_page] & wanted) == wanted;
  return count * MP_PAGE_SIZE;
}
