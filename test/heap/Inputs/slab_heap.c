// slab_heap [VARIANT]: builds a heap for jemalloc or mimalloc, and waits for its input to end. Its
// threads free each other's blocks, and one has ended. It prints "live ADDRESS USABLE" for each of
// its blocks, "total BYTES ADDRESS" with jemalloc's own count or else 0 and the address of
// `churned`, and then "ready".

#define _GNU_SOURCE
#include "../../Inputs/expect.h"

#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <stdint.h>
#include <sys/prctl.h>

enum { THREADS = 4, SLOTS = 4000, MIB = 1 << 20, CHURNED_SIZE = 3072 };

int mallctl(const char *name, void *old, size_t *old_size, void *new, size_t new_size)
    __attribute__((weak));
void *mallocx(size_t size, int flags) __attribute__((weak));
void dallocx(void *block, int flags) __attribute__((weak));

static void *blocks[THREADS + 1][SLOTS];
static const char *variant = "";
static volatile size_t churned;
static pthread_barrier_t barrier;

static int is(const char *name) { return !strcmp(variant, name); }

// Allocates blocks of many sizes, and frees half of those in the first half of the slots. The
// blocks of 1000 bytes fill whole pages.
static void plant(void **slots, unsigned seed) {
  for (int index = 0; index < SLOTS; index++) {
    size_t size = (size_t)rand_r(&seed) % (index % 16 ? 130 : index % 64 ? 2000 : 200000) + 1;
    size = index >= SLOTS - 400 ? 1000 : size / 4096 == 0 && size > 2048 ? 1 : size;
    slots[index] = malloc(size);
    memset(slots[index], index, size < 64 ? size : 64);
  }
  for (int index = 0; index < SLOTS / 2; index++)
    if (rand_r(&seed) % 2 || index < 20)
      slots[index] = (free(slots[index]), NULL);
}

// The last thread ends, which abandons its pages in mimalloc.
static void *run_thread(void *argument) {
  void **slots = argument;
  plant(slots, (unsigned)(slots - blocks[0]));
  if (slots != blocks[THREADS]) {
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
  }
  return NULL;
}

static void plant_large(void **slots) {
  slots[0] = malloc(3 * MIB + 1);
  slots[1] = malloc(20 * MIB);
  slots[2] = malloc(100 * MIB);
  slots[3] = realloc(malloc(5 * MIB), 9 * MIB);
  EXPECT(!posix_memalign(&slots[4], MIB, 5000));
  EXPECT(!posix_memalign(&slots[5], 64 * MIB, 5000));
  if (is("giant"))
    slots[6] = malloc((size_t)2100 * MIB);
  free(KEEP(malloc(40 * MIB)));
  free(memset(KEEP(malloc(2 * MIB)), 1, 2 * MIB));
}

// Leaves freed blocks in a tcache that belongs to no thread, from an arena that was made on demand.
static void use_explicit_tcache(void **slots) {
  unsigned tcache, arena;
  size_t size = sizeof tcache;
  EXPECT(!mallctl("tcache.create", &tcache, &size, NULL, 0));
  EXPECT(!mallctl("arenas.create", &arena, &size, NULL, 0));
  const int flags = (int)((tcache + 2) << 8 | (arena + 1) << 20);
  slots[7] = mallocx(48, flags);
  dallocx(mallocx(48, flags), flags);
}

// Overwrites the address in jemalloc's record of a large block. Records are aligned to 64 bytes.
static void damage_record(uintptr_t block) {
  static char maps[1 << 16];
  size_t size = 0;
  const int file = open("/proc/self/maps", O_RDONLY);
  for (ssize_t part; (part = read(file, maps + size, sizeof maps - 1 - size)) > 0;)
    size += (size_t)part;
  for (char *line = strtok(maps, "\n"); line; line = strtok(NULL, "\n")) {
    const uintptr_t start = strtoul(line, &line, 16), end = strtoul(line + 1, &line, 16);
    if (strncmp(line, " rw-p 00000000 00:00", 20))
      continue;
    // Base blocks are aligned to 2 MiB, and say where their free part ends.
    for (uintptr_t at = (start + 2 * MIB - 1) / (2 * MIB) * (2 * MIB); at < end; at += 2 * MIB) {
      uintptr_t *words = (uintptr_t *)at;
      for (size_t index = 0; words[3] + words[4] == at + words[0] && index < words[0] / 8;
           index += 8)
        if (words[index + 1] == block) {
          words[index + 1] = 12345;
          return;
        }
    }
  }
  EXPECT(!"found the record");
}

// Damages the heap as a faulty program would.
static void damage(void) {
  if (is("record"))
    damage_record((uintptr_t)blocks[0][0]);
  if (is("use-after-free") || is("cycle") || is("cut-list")) {
    uintptr_t *first = malloc(72), *second = malloc(72), *stale = KEEP(second);
    free(first);
    free(second);
    *(volatile uintptr_t *)stale = is("cycle") ? (uintptr_t)stale : is("cut-list") ? 0 : 12345;
  }
}

// Keeps changing the heap. It has `churned` blocks, or one more while it is in the allocator.
static void *churn(void *argument) {
  static void *burst[500];
  for (;;) {
    for (; churned < sizeof burst / sizeof *burst; churned++)
      burst[churned] = malloc(CHURNED_SIZE);
    while (churned)
      free(burst[--churned]);
  }
  return argument;
}

static void say(const char *format, size_t first, size_t second) {
  char line[64];
  EXPECT(write(1, line, (size_t)snprintf(line, sizeof line, format, first, second)) > 0);
}

int main(int count, char **arguments) {
  variant = count > 1 ? arguments[1] : "";
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  plant(blocks[0], 1);
  plant_large(blocks[0]);
  if (is("explicit"))
    use_explicit_tcache(blocks[0]);

  pthread_t thread;
  pthread_barrier_init(&barrier, NULL, THREADS);
  for (int index = 1; index <= THREADS; index++)
    EXPECT(!pthread_create(&thread, NULL, run_thread, blocks[index]));
  pthread_barrier_wait(&barrier);
  pthread_join(thread, NULL);
  for (int owner = 1; owner <= THREADS; owner++)
    for (int index = SLOTS / 2; index < SLOTS; index += 7)
      blocks[owner][index] = (free(blocks[owner][index]), NULL);

  // These come last: mimalloc 3.0.1 forgets that a page has aligned blocks once the page is full.
  for (int index = 10; index < 15; index++)
    EXPECT(!posix_memalign(&blocks[0][index], (size_t)32 << (index - 10), 4500));

  for (int owner = 0; owner <= THREADS; owner++)
    for (int index = 0; index < SLOTS; index++)
      if (blocks[owner][index])
        say("live %#zx %zu\n", (size_t)blocks[owner][index],
            malloc_usable_size(blocks[owner][index]));
  size_t total = 0, epoch = 1, size = sizeof total;
  if (mallctl && !mallctl("epoch", NULL, NULL, &epoch, size))
    mallctl("stats.allocated", &total, &size, NULL, 0);
  say("total %zu %#zx\n", total, (size_t)&churned);
  damage();
  if (is("churn"))
    EXPECT(!pthread_create(&thread, NULL, churn, NULL));
  say("ready\n", 0, 0);
  _exit((int)read(0, &total, 1));
}
