#include "collect/referenced_bits.h"

#include "ledger/idle_layout.h"
#include "os/cgroup.h"
#include "resident/memory_map.h"
#include "support/proc_file.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>
#include <unistd.h>

// A reading looks at the pagemap entries of at most 64 GiB, and keeps at most so many regions.
enum { PAGE_LIMIT = 1 << 24, REGION_LIMIT = 1 << 20 };

// Whether reclaim leaves the bits of marked pages alone, as it does from Linux 6.3 on.
static bool reclaim_spares_marked_pages(void) {
  struct utsname system;
  if (uname(&system))
    return false;
  char *rest;
  const unsigned long major = strtoul(system.release, &rest, 10);
  return major > 6 || (major == 6 && *rest && strtoul(rest + 1, NULL, 10) >= 3);
}

// Whether the process's control group (version 2), or one above it, has memory.swap.max = 0.
static bool is_swap_forbidden(int folder) {
  char text[MP_MEMBERSHIP_CAPACITY] = "\n", limit[8];
  read_proc_file(folder, "cgroup", text + 1, sizeof text - 1);
  char *group = strstr(text, "\n0::");
  if (!group)
    return false;
  group += strlen("\n0::");
  *strchrnul(group, '\n') = '\0';
  for (char *end = group + strlen(group); end && !strstr(group, ".."); end = strrchr(group, '/')) {
    *end = '\0';
    g_autofree char *path = g_strconcat("/sys/fs/cgroup", group, "/memory.swap.max", NULL);
    if (read_proc_file(AT_FDCWD, path, limit, sizeof limit) && g_str_equal(limit, "0\n"))
      return true;
  }
  return false;
}

static bool has_swap(void) {
  struct sysinfo system;
  return sysinfo(&system) || system.totalswap;
}

bool can_be_swapped(int folder) {
  return has_swap() && !(reclaim_spares_marked_pages() && is_swap_forbidden(folder));
}

const char *referenced_bits_obstacle(int folder) {
  struct utsname system;
  if (uname(&system) || !g_str_equal(system.machine, "x86_64")) // See flush_tlb().
    return "it needs an x86-64 processor";
  if (faccessat(folder, "clear_refs", F_OK, 0))
    return "this kernel has no clear_refs in /proc";
  return can_be_swapped(folder)
             ? "with swap, the kernel would swap out watched blocks that are in use; turn swap "
               "off, "
               "or from Linux 6.3 on set memory.swap.max to 0, as `systemd-run --scope -p "
               "MemorySwapMax=0` does"
             : NULL;
}

const char *own_referenced_bits_obstacle(void) {
  const int folder = open("/proc/self", O_DIRECTORY | O_CLOEXEC);
  if (folder < 0)
    return "/proc is not mounted";
  const char *obstacle = referenced_bits_obstacle(folder);
  close(folder);
  return obstacle;
}

uint64_t most_regions(void) {
  enum { KERNEL_DEFAULT = 65530 };
  char text[32];
  return read_proc_file(AT_FDCWD, "/proc/sys/vm/max_map_count", text, sizeof text)
             ? strtoull(text, NULL, 10)
             : KERNEL_DEFAULT;
}

static int open_file(const struct process_monitor *monitor, const char *name, int mode) {
  g_autofree char *path = g_strconcat(monitor->thread, name, NULL);
  return openat(monitor->folder, path, mode | O_CLOEXEC);
}

// The whole pages of the flush area, as offsets in the ledger.
static struct mp_range flush_pages(const struct shared_ledger *ledger) {
  const size_t offset = (size_t)MP_LOAD(ledger->header->idle.flush_area) * sizeof(uint64_t);
  return (struct mp_range){mp_round_up(offset, MP_SMALLEST_PAGE_SIZE),
                           offset ? MP_FLUSH_AREA_SIZE - MP_SMALLEST_PAGE_SIZE : 0};
}

bool referenced_bits_read(struct referenced_bits *bits, const struct process_monitor *monitor,
                          const struct shared_ledger *ledger) {
  *bits = (struct referenced_bits){.regions = g_array_new(FALSE, FALSE, sizeof(struct region_use)),
                                   .page_map = open_file(monitor, "pagemap", O_RDONLY),
                                   .pages_left = PAGE_LIMIT};
  const struct mp_range flushed = flush_pages(ledger);
  struct stat file;
  if (fstat(ledger->descriptor, &file))
    return false;
  g_autofree struct mp_regions *regions = g_new0(struct mp_regions, 1);
  regions->keeps_marks = true;
  // With swap, reclaim clears the bits of unmarked pages, also in a group that may not swap.
  const bool needs_mark = has_swap();
  mp_regions_open(regions, monitor->folder, monitor->thread);
  for (struct mp_region region; mp_regions_next(regions, &region);) {
    // MADV_FREE clears the bits of pages that may just have been used.
    const uint64_t referenced = region.referenced + region.lazily_freed;
    if (++bits->region_count < REGION_LIMIT && region.is_private && !region.inode &&
        region.has_referenced && (region.is_marked || !needs_mark))
      g_array_append_vals(
          bits->regions,
          &(struct region_use){region.range, region.resident, MIN(referenced, region.resident)}, 1);
    if (region.inode == file.st_ino && g_str_has_prefix(region.name, "/memfd:memprof ledger") &&
        region.offset <= flushed.start &&
        mp_range_end(flushed) - region.offset <= region.range.size)
      bits->flush_area = region.range.start + (flushed.start - region.offset);
  }
  return mp_regions_close(regions) && bits->region_count;
}

void referenced_bits_close(struct referenced_bits *bits) {
  g_array_unref(bits->regions);
  if (bits->page_map >= 0)
    close(bits->page_map);
}

bool referenced_bits_sum(const struct referenced_bits *bits, struct mp_range range,
                         struct region_use *sum) {
  const struct region_use *regions = (struct region_use *)bits->regions->data;
  size_t low = 0;
  for (size_t high = bits->regions->len; low < high;) {
    const size_t middle = (low + high) / 2;
    if (regions[middle].range.start < range.start)
      low = middle + 1;
    else
      high = middle;
  }
  *sum = (struct region_use){{range.start, 0}, 0, 0};
  for (; low < bits->regions->len && sum->range.size < range.size &&
         regions[low].range.start == mp_range_end(sum->range);
       low++) {
    sum->range.size += regions[low].range.size;
    sum->resident += regions[low].resident;
    sum->referenced += regions[low].referenced;
  }
  return range.size && sum->range.size == range.size;
}

uint64_t referenced_bits_absent(struct referenced_bits *bits, struct mp_range range) {
  enum { SWAPPED_BIT = 62 }; // The bit above it says that the page is present.
  uint64_t entries[512], absent = 0;
  const size_t end = mp_range_end(range) / MP_PAGE_SIZE;
  for (size_t page = range.start / MP_PAGE_SIZE, count; page < end; page += count) {
    count = MIN(MIN(end - page, G_N_ELEMENTS(entries)), bits->pages_left);
    const size_t size = count * sizeof *entries;
    if (!count ||
        pread(bits->page_map, entries, size, (off_t)(page * sizeof *entries)) != (ssize_t)size)
      break;
    bits->pages_left -= count;
    for (size_t index = 0; index < count; index++)
      absent += entries[index] >> SWAPPED_BIT ? 0 : MP_PAGE_SIZE;
  }
  return absent;
}

// A processor sets a referenced bit only as it loads the page's entry into its TLB, and clear_refs
// flushes no TLB. So a few pages in constant use could seem idle for ever. To force a flush, we map
// the two ends of the flush area into the process, by reading them, and then discard the area. On
// x86-64, the kernel flushes a process's whole TLB when it unmaps a span of more than 33 pages.
static bool flush_tlb(const struct referenced_bits *bits, const struct process_monitor *monitor,
                      const struct shared_ledger *ledger) {
  const struct mp_range pages = flush_pages(ledger);
  const int memory = open_file(monitor, "mem", O_RDONLY);
  if (memory < 0)
    return false;
  char byte;
  const bool is_mapped = pages.size && bits->flush_area &&
                         pread(memory, &byte, 1, (off_t)bits->flush_area) == 1 &&
                         pread(memory, &byte, 1, (off_t)(bits->flush_area + pages.size - 1)) == 1;
  close(memory);
  return is_mapped && !fallocate(ledger->descriptor, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                                 (off_t)pages.start, (off_t)pages.size);
}

// "2" stands for the anonymous regions. It leaves the soft-dirty bits alone.
bool referenced_bits_clear(const struct referenced_bits *bits,
                           const struct process_monitor *monitor,
                           const struct shared_ledger *ledger) {
  const int file = open_file(monitor, "clear_refs", O_WRONLY);
  if (file < 0)
    return false;
  const bool is_cleared = write(file, "2", 1) == 1;
  close(file);
  return is_cleared && flush_tlb(bits, monitor, ledger);
}
