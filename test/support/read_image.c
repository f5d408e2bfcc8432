// read_image [-b BINARY] CORE|PID [ADDRESS...]: opens a process image and prints it. A process is
// copied, and copied again for each line on stdin. $RESTART_TIMEOUTS sets that option.
//
//   process PROCESSOR PID signal N COMMAND
//   truncated, lacks-notes                    if so
//   region START-END PERMISSIONS PATH
//   module BUILD_ID found|absent PATH         and "problem TEXT" if there is one
//   thread ID sp ADDRESS pointer ADDRESS registers N...
//   copy threads N unknown N stopped MICROSECONDS own-rss KIB
//   rss PART BYTES...                         without a heap, and with "[heap]" a quarter live
//   missing START-END
//   used BYTES
//   at ADDRESS TEXT|zeros|unreadable          for each ADDRESS, the string that is there
//   word N                                    for each word:ADDRESS

#include "image/copy.h"
#include "image/core.h"
#include "resident/rss_sample.h"

#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

static void add_size(void *sum, struct mp_range pages) { *(uint64_t *)sum += pages.size; }

static void print_memory(const struct stored_image *stored, char **addresses) {
  uint64_t used = 0;
  FOR_EACH_REGION(region, &stored->image) {
    printf("region %#lx-%#lx %c%c%c %s\n", region->range.start, mp_range_end(region->range),
           region->is_writable ? 'w' : '-', region->is_executable ? 'x' : '-',
           region->is_shared ? 's' : 'p', region->path);
    stored_image_for_each_used(stored, region->range, add_size, &used);
  }
  for (size_t index = 0; index < stored->missing->len; index++) {
    const struct mp_range range = g_array_index(stored->missing, struct mp_range, index);
    printf("missing %#lx-%#lx\n", range.start, mp_range_end(range));
  }
  printf("used %lu\n", used);
  for (; *addresses; addresses++) {
    char text[32] = "";
    uint64_t word = 0;
    if (g_str_has_prefix(*addresses, "word:")) {
      image_read(&stored->image, strtoull(*addresses + strlen("word:"), NULL, 0), &word,
                 sizeof word);
      printf("word %lu\n", word);
      continue;
    }
    const bool is_read =
        image_read(&stored->image, strtoull(*addresses, NULL, 0), text, sizeof text - 1);
    printf("at %s %s\n", *addresses, !is_read ? "unreadable" : *text ? text : "zeros");
  }
}

static void print_core(const struct core_image *core) {
  const struct core_notes *notes = &core->notes;
  printf("process %s %d signal %d %s\n%s%s", notes->layout->name, notes->pid, notes->signal,
         core->command, core->is_truncated ? "truncated\n" : "",
         core->lacks_notes ? "lacks-notes\n" : "");
  const struct core_module *details = (const struct core_module *)core->modules->data;
  FOR_EACH_MODULE(module, &core->stored.image) {
    uint64_t bias;
    printf("%s %s %s %s\n", module == core->stored.image.program ? "program" : "module",
           details->build_id,
           stored_image_binary(&core->stored, module, &bias) ? "found" : "absent", module->path);
    if (details->problem)
      printf("problem %s\n", details->problem);
    details++;
  }
  for (size_t index = 0; index < notes->threads->len; index++) {
    const struct core_thread *thread = &g_array_index(notes->threads, struct core_thread, index);
    printf("thread %d sp %#lx pointer %#lx registers", thread->id, thread->sp,
           thread->thread_pointer);
    for (size_t word = 0; word < thread->register_count; word++)
      printf(" %#lx", g_array_index(notes->registers, uint64_t, thread->first_register + word));
    printf("\n");
  }
}

static void print_rss(int folder, const struct mp_walked_heap *heap) {
  struct memprof_picture sample;
  struct memprof_named named[2 * MP_NAMED_CAPACITY];
  if (!mp_rss_sample_unrecorded(folder, heap, &sample, named))
    errx(1, "cannot read the memory map");
  printf("rss");
#define PRINT(constant, name) printf(" " #name " %lu", sample.parts[MEMPROF_IN_##constant]);
  MEMPROF_RESIDENT_PARTS(PRINT)
  printf(" flags %lu\n", sample.flags);
}

// A test cannot count on swap, so these two make the page at $SWAPPED look swapped out.
static struct process_image real;
static struct mp_range swapped;

static bool list_with_swap(const struct process_image *image, struct mp_list *list) {
  const bool is_listed = real.list_regions(image, list);
  for (size_t index = 0; index < list->count; index++) {
    struct mp_region *region = &((struct image_region_details *)list->items)[index].region;
    region->swapped += mp_range_holds(region->range, swapped.start) ? swapped.size : 0;
  }
  return is_listed;
}

static bool visit_with_swap(const struct process_image *image, const struct mp_region *region,
                            mp_page_range_visitor *visit, void *context) {
  if (region->swapped || !mp_range_holds(region->range, swapped.start))
    return real.for_each_used(image, region, visit, context);
  struct mp_region below = *region, above = *region;
  below.range.size = swapped.start - region->range.start;
  above.range =
      (struct mp_range){mp_range_end(swapped), mp_range_end(region->range) - mp_range_end(swapped)};
  return real.for_each_used(image, &below, visit, context) &&
         real.for_each_used(image, &above, visit, context);
}

static int print_process(int id, char **addresses) {
  static struct live_image live;
  g_autofree char *path = g_strdup_printf("/proc/%d", id);
  const int folder = open(path, O_DIRECTORY | O_CLOEXEC);
  if (folder < 0 || !live_image_open(&live, folder, O_RDONLY))
    err(1, "%s", path);
  live_image_open_threads(&live, id, folder, (int)syscall(SYS_pidfd_open, id, 0));
  if (getenv("STOP_AT_ONCE")) { // As if the main thread had begun its call just as it was stopped.
    struct mp_tracee *thread = mp_stopper_observe(&live.stopper, id);
    if (mp_stopper_stop_one(&live.stopper, thread, INT64_MAX))
      errx(1, "cannot stop it");
    mp_tracee_release(thread);
  }
  const char *page = getenv("SWAPPED");
  if (page) {
    swapped = (struct mp_range){mp_round_down(strtoull(page, NULL, 0), MP_PAGE_SIZE), MP_PAGE_SIZE};
    real = live.image;
    live.image.list_regions = list_with_swap;
    live.image.for_each_used = visit_with_swap;
  }
  print_rss(folder, NULL);
  FOR_EACH_REGION(region, &live.image) {
    if (!strcmp(region->path, "[heap]"))
      print_rss(folder,
                &(struct mp_walked_heap){&region->range, 1, .live = region->range.size / 4});
  }
  struct process_copy copy = {.pause = {&live, .may_restart_timeouts = getenv("RESTART_TIMEOUTS")}};
  char line[16];
  do {
    g_autoptr(GError) error = NULL;
    if (!process_copy_take(&copy, &error))
      errx(1, "%s", error->message);
    print_memory(&copy.stored, addresses);
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("copy threads %zu unknown %zu stopped %ld own-rss %ld\n", copy.stored.threads.count,
           copy.stored.unknown_threads, copy.pause.total, usage.ru_maxrss);
    fflush(stdout);
  } while (fgets(line, sizeof line, stdin));
  process_copy_close(&copy);
  live_image_close(&live);
  return 0;
}

int main(int count, char **arguments) {
  char *binaries[2] = {NULL};
  if (count > 3 && !strcmp(arguments[1], "-b")) {
    binaries[0] = arguments[2];
    arguments += 2;
  }
  if (count < 2)
    errx(2, "usage: read_image [-b BINARY] CORE|PID [ADDRESS...]");
  if (g_ascii_isdigit(*arguments[1]))
    return print_process((int)strtol(arguments[1], NULL, 10), arguments + 2);
  g_autoptr(GError) error = NULL;
  struct core_image core;
  if (!core_image_open(&core, arguments[1], &(struct search_places){.binaries = binaries}, &error))
    errx(1, "%s", error->message);
  print_core(&core);
  print_memory(&core.stored, arguments + 2);
  core_image_close(&core);
  return 0;
}
