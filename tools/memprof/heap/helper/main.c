// The scan program. The runtime embeds it, and runs it for a leak scan that no collector can do.
// protocol/scan.h describes its job and its messages.

#include "base/bytes.h"
#include "heap/helper/freestanding.h"
#include "heap/recorded.h"
#include "image/proc_files.h"
#include "os/system_call.h"

enum { SOCKET = 0 };

static struct mp_scan_job job;
static struct mp_regions regions;
static struct recorded_scan scan;

// Reads or writes exactly `size` bytes. The program ends if the process has gone.
static void transfer(long call, const void *bytes, size_t size) {
  for (long done; size; bytes = (const char *)bytes + done, size -= (size_t)done)
    if ((done = mp_system_call(call, SOCKET, (long)bytes, (long)size, 0, 0, 0)) <= 0)
      MP_SYSTEM(exit_group, 1);
}

// Sends a question to the process, and returns the size of the answer.
static size_t ask(struct mp_scan_message question, void *answer) {
  size_t size = 0;
  transfer(SYS_write, &question, sizeof question);
  transfer(SYS_read, &size, sizeof size);
  transfer(SYS_read, answer, size);
  return size;
}

static ssize_t read_memory(const struct process_image *image, uint64_t at, void *to, size_t size) {
  (void)image;
  if (job.memory < 0 || job.is_call_forbidden[SYS_pread64])
    return (ssize_t)ask((struct mp_scan_message){MP_SCAN_READ, .range = {at, size}}, to) ?: -1;
  const long got = MP_SYSTEM(pread64, job.memory, to, size, at);
  return got < 0 ? -1 : got;
}

// The open `smaps` can be read only once, but a forked child may be scanned twice. The process is
// stopped, so its regions are still the same.
static bool list_regions(const struct process_image *image, struct mp_list *list) {
  static struct mp_list known;
  const size_t size = sizeof(struct image_region_details);
  (void)image;
  if (!proc_list_regions(&regions, &known))
    return false;
  void *items = mp_list_add(list, known.count, size);
  if (items)
    mp_move(items, known.items, known.count * size);
  return items;
}

// Without the page map, the process asks mincore(). That does not tell which pages are in swap.
static bool for_each_used(const struct process_image *image, const struct mp_region *region,
                          mp_page_range_visitor *visit, void *context) {
  uint8_t answers[MP_SCAN_MOST_PAGES] = {0};
  (void)image;
  if (mp_regions_for_each_used(&regions, region, visit, context))
    return true;
  if (regions.page_map >= 0)
    return false;
  for (struct mp_range part = {region->range.start, 0}; part.start < mp_range_end(region->range);
       part.start += part.size) {
    part.size = mp_min(mp_range_end(region->range) - part.start, sizeof answers * MP_PAGE_SIZE);
    if (!ask((struct mp_scan_message){MP_SCAN_ASK_PAGES, .range = part}, answers))
      return false;
    for (size_t page = 0; page < part.size / MP_PAGE_SIZE; page++)
      if (answers[page] & 1 || region->swapped)
        visit(context, (struct mp_range){part.start + page * MP_PAGE_SIZE, MP_PAGE_SIZE});
  }
  return true;
}

static void for_each_kernel_pointer(const struct process_image *image, image_pointer_visitor *visit,
                                    void *context) {
  (void)image;
  proc_for_each_kernel_pointer(job.folder, visit, context);
}

// Fetches the scan's inputs from the process.
static enum memprof_marking prepare(void) {
  if (!image_read(scan.image, job.call.facts, &scan.facts, sizeof scan.facts))
    return MEMPROF_MARKING_NO_ACCESS;
  const enum memprof_marking outcome = recorded_copy_ledger(&scan);
  return outcome == MEMPROF_MARKING_DONE ? recorded_add_call(&scan, &job.call) : outcome;
}

void scan_program_main(void) {
  static const char *const folders[] = {"/var/tmp", "/tmp", ".", NULL};
  static struct process_image image = {.read = read_memory,
                                       .list_regions = list_regions,
                                       .for_each_used = for_each_used,
                                       .for_each_kernel_pointer = for_each_kernel_pointer};
  transfer(SYS_read, &job, sizeof job);
  freestanding_start(&job);
  mp_regions_adopt(&regions, job.regions, job.is_call_forbidden[SYS_pread64] ? -1 : job.pages);
  scan.image = &image;
  scan.folders = folders;
  scan.wants_retention = job.call.wants_retention;
  const enum memprof_marking outcome = prepare();
  if (outcome == MEMPROF_MARKING_DONE) {
    recorded_read(&scan);
    recorded_analyse(&scan);
  } else {
    recorded_fail(&scan, outcome);
  }
  const struct mp_scan_message result = {MP_SCAN_RESULT, .scan = scan.scan.outcome,
                                         scan.scan.retention, scan.scan.rows.count};
  transfer(SYS_write, &result, sizeof result);
  transfer(SYS_write, scan.scan.rows.items, result.row_count * sizeof(struct mp_scan_row));
}
