// walk_heap [-b] [-s] PID|CORE: runs every allocator walker on a process. With -s it walks a
// copy; otherwise the threads must be waiting. For each allocator that is present it prints:
//
//   block ADDRESS USABLE SIZE                 with -b, for each live block
//   usage USED FREE RETURNABLE NAME           for each arena or size class
//   unwalked ADDRESS SIZE
//   NAME STATUS blocks N bytes N memory N unwalked N

#include "heap/allocators/walker.h"
#include "image/copy.h"
#include "image/core.h"

#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static struct live_image live;
static bool lists_blocks;

struct totals {
  uint64_t blocks, bytes, memory, unwalked;
};

static void add_block(void *context, struct mp_range usable, uint64_t size) {
  struct totals *totals = context;
  totals->blocks++;
  totals->bytes += size;
  if (lists_blocks)
    printf("block %#" PRIxPTR " %zu %" PRIu64 "\n", usable.start, usable.size, size);
}

static void add_allocator_memory(void *context, struct mp_range range) {
  ((struct totals *)context)->memory += range.size;
}

static void add_unwalked(void *context, struct mp_range range) {
  ((struct totals *)context)->unwalked += range.size;
  printf("unwalked %#" PRIxPTR " %zu\n", range.start, range.size);
}

static void add_usage(void *context, const struct bin_usage *usage) {
  (void)context;
  printf("usage %" PRIu64 " %" PRIu64 " %" PRIu64 " %s\n", usage->used, usage->free,
         usage->returnable, usage->name);
}

static void run_walkers(const struct process_image *image) {
  static const char *const statuses[] = {
      [WALK_UNKNOWN_VERSION] = "unknown-version", [WALK_BUSY] = "busy", [WALK_DONE] = "done"};
  for (const struct allocator_walker *walker = allocator_walkers; walker->name; walker++) {
    struct totals totals = {0};
    const enum walk_status status =
        walker->walk(image, &(struct walk_output){add_block, add_allocator_memory, add_unwalked,
                                                  add_usage, &totals});
    if (status != WALK_ABSENT)
      printf("%s %s blocks %" PRIu64 " bytes %" PRIu64 " memory %" PRIu64 " unwalked %" PRIu64 "\n",
             walker->name, statuses[status], totals.blocks, totals.bytes, totals.memory,
             totals.unwalked);
  }
}

static void walk_copy(void) {
  struct process_copy copy = {.pause.live = &live};
  g_autoptr(GError) error = NULL;
  if (!process_copy_take(&copy, &error))
    errx(1, "%s", error->message);
  run_walkers(&copy.stored.image);
  process_copy_close(&copy);
}

static int walk_core(const char *path) {
  struct core_image core;
  g_autoptr(GError) error = NULL;
  if (!core_image_open(&core, path, &(struct search_places){0}, &error))
    errx(1, "%s", error->message);
  run_walkers(&core.stored.image);
  core_image_close(&core);
  return 0;
}

int main(int count, char **arguments) {
  bool stops = false;
  int option;
  while ((option = getopt(count, arguments, "bs")) == 'b' || option == 's')
    *(option == 'b' ? &lists_blocks : &stops) = true;
  if (option != -1 || optind != count - 1)
    errx(2, "usage: walk_heap [-b] [-s] PID|CORE");
  if (!g_ascii_isdigit(*arguments[optind]))
    return walk_core(arguments[optind]);
  char path[64];
  snprintf(path, sizeof path, "/proc/%s", arguments[optind]);
  const int folder = open(path, O_DIRECTORY | O_CLOEXEC);
  if (folder < 0 || !live_image_open(&live, folder, O_RDONLY))
    err(1, "%s", path);
  live_image_open_threads(&live, (int)strtol(arguments[optind], NULL, 10), folder, -1);
  if (stops)
    walk_copy();
  else
    run_walkers(&live.image);
  live_image_close(&live);
  return 0;
}
