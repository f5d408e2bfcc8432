// walk_heap [-b] PID: runs every allocator walker on a process that does not change meanwhile, such
// as one that is stopped or waiting. For each allocator that is present it prints:
//
//   block ADDRESS USABLE SIZE                 with -b, for each live block
//   usage USED FREE RETURNABLE NAME           for each arena or size class
//   unwalked ADDRESS SIZE
//   NAME STATUS blocks N bytes N memory N unwalked N

#include "heap/allocators/walker.h"
#include "image/live.h"

#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

struct totals {
  bool lists_blocks;
  uint64_t blocks, bytes, memory, unwalked;
};

static void add_block(void *context, struct mp_range usable, uint64_t size) {
  struct totals *totals = context;
  totals->blocks++;
  totals->bytes += size;
  if (totals->lists_blocks)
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

int main(int count, char **arguments) {
  static const char *const statuses[] = {
      [WALK_UNKNOWN_VERSION] = "unknown-version", [WALK_BUSY] = "busy", [WALK_DONE] = "done"};
  static struct live_image live;
  const bool lists_blocks = count == 3 && !strcmp(arguments[1], "-b");
  if (count != 2 + lists_blocks)
    errx(2, "usage: walk_heap [-b] PID");
  char path[64];
  snprintf(path, sizeof path, "/proc/%s", arguments[count - 1]);
  const int folder = open(path, O_DIRECTORY | O_CLOEXEC);
  if (folder < 0 || !live_image_open(&live, folder, O_RDONLY))
    err(1, "%s", path);
  for (const struct allocator_walker *walker = allocator_walkers; walker->name; walker++) {
    struct totals totals = {.lists_blocks = lists_blocks};
    const enum walk_status status =
        walker->walk(&live.image, &(struct walk_output){add_block, add_allocator_memory,
                                                        add_unwalked, add_usage, &totals});
    if (status != WALK_ABSENT)
      printf("%s %s blocks %" PRIu64 " bytes %" PRIu64 " memory %" PRIu64 " unwalked %" PRIu64 "\n",
             walker->name, statuses[status], totals.blocks, totals.bytes, totals.memory,
             totals.unwalked);
  }
  live_image_close(&live);
  return 0;
}
