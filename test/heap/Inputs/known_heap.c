// known_heap [VARIANT]: builds a heap with several threads, and waits for its input to end. It
// prints "live ADDRESS USABLE" for each of its blocks, "burst ADDRESS SIZE" for the array of those
// that come and go, "total BYTES" as the allocator counts them, and then "ready". It allocates
// nothing else, so that a walk can match block for block.

#define _GNU_SOURCE
#include "../../Inputs/expect.h"

#include <malloc.h>
#include <pthread.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/prctl.h>

enum { THREADS = 3, SLOTS = 3000, BURST = 5000, MIB = 1 << 20 };

int MallocExtension_GetNumericProperty(const char *name, size_t *value) __attribute__((weak));

static void *blocks[THREADS + 1][SLOTS];
static void *volatile burst[BURST];
static const char *variant = "";
static pthread_barrier_t barrier;

static int is(const char *name) { return !strcmp(variant, name); }

// Allocates blocks of many kinds, and frees enough to fill every kind of free list.
static void plant(void **slots, unsigned seed) {
  for (int index = 0; index < SLOTS; index++) {
    const size_t size = (size_t)rand_r(&seed) % (index % 16 ? 130 : index % 64 ? 1100 : 9000);
    slots[index] = index % 37 ? malloc(size) : memalign((size_t)32 << index % 9, size);
    memset(slots[index], index, size);
    if (is("sbrk") && slots == blocks[0] && index % 500 == 250)
      memset(sbrk(1001), 0x21, 1001);
  }
  for (int index = 0; index < SLOTS; index++)
    if (rand_r(&seed) % 2 || index < 40)
      slots[index] = (free(slots[index]), NULL);
  // These are the size of a tcache, and all zeros like an empty one.
  slots[0] = calloc(1, 576), slots[1] = calloc(1, 640), slots[2] = calloc(1, 760);
}

// Thread 1 fills several heaps. Thread 2 frees nothing, so its tcache is empty.
static void *run_thread(void *argument) {
  void **slots = argument;
  if (slots == blocks[2])
    slots[0] = malloc(100);
  else
    plant(slots, (unsigned)(slots - blocks[0]));
  for (int index = 3; slots == blocks[1] && index < 11; index++)
    slots[index] = malloc((is("hugetlb") ? 3 : 15) * MIB + index);
  pthread_barrier_wait(&barrier);
  pthread_barrier_wait(&barrier);
  return NULL;
}

// Adds blocks that glibc maps singly, some with other anonymous memory beside them.
static void plant_large(void **slots) {
  slots[3] = malloc(20 * MIB);
  EXPECT(mmap(NULL, 3 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) !=
         MAP_FAILED);
  slots[4] = memalign(32, 20 * MIB);
  slots[5] = memalign(4096, 20 * MIB);
  slots[6] = memalign(MIB, 20 * MIB);
  slots[7] = realloc(malloc(20 * MIB), 30 * MIB);
  slots[8] = realloc(memalign(256, 30 * MIB), 20 * MIB);
  if (is("moved"))
    slots[9] = realloc(memalign(MIB, 20 * MIB), 41 * MIB);
  EXPECT(mmap(NULL, 3 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) !=
         MAP_FAILED);
  free(KEEP(malloc(20 * MIB)));
}

// Damages the heap as a faulty program would.
static void damage(void **slots) {
  if (is("overflow")) {
    int index = SLOTS / 2;
    while (!slots[index])
      index++;
    memset((char *)KEEP(slots[index]) + malloc_usable_size(slots[index]), 'x', 8);
  } else if (is("use-after-free") || is("cycle")) {
    uintptr_t *first = malloc(72), *second = malloc(72), *stale = KEEP(first);
    free(first);
    free(second);
    *(volatile uintptr_t *)stale = is("cycle") ? (uintptr_t)stale ^ (uintptr_t)stale >> 12 : 12345;
  }
}

// Keeps changing the heap. A block is in `burst` from just after malloc until just before free.
static void *churn(void *argument) {
  for (;;) {
    for (int index = 0; index < BURST; index++)
      burst[index] = malloc(88);
    for (int index = 0; index < BURST; index++) {
      void *block = burst[index];
      burst[index] = NULL;
      free(block);
    }
    free(KEEP(malloc(5000))); // This makes glibc merge the chunks in its fast bins.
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
  mallopt(M_MMAP_THRESHOLD, 16 * MIB);
  free(KEEP(malloc(1)));
  if (is("blocked-brk")) // The main arena then goes on with mmap.
    EXPECT(mmap((char *)sbrk(0) + 2 * PAGE, PAGE, PROT_NONE,
                MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED);
  plant(blocks[0], 1);
  for (int index = 10; index < 14; index++)
    blocks[0][index] = malloc(MIB);
  plant_large(blocks[0]);

  const int threads = is("churn-alone") ? 0 : THREADS;
  pthread_t thread;
  pthread_barrier_init(&barrier, NULL, (unsigned)threads + 1);
  for (int index = 1; index <= threads; index++)
    EXPECT(!pthread_create(&thread, NULL, run_thread, blocks[index]));
  pthread_barrier_wait(&barrier);
  for (int index = 100; index < 200; index++) // This thread's cache gets blocks of another arena.
    blocks[3][index] = (free(blocks[3][index]), NULL);

  for (int owner = 0; owner <= THREADS; owner++)
    for (int index = 0; index < SLOTS; index++)
      if (blocks[owner][index])
        say("live %#zx %zu\n", (size_t)blocks[owner][index],
            malloc_usable_size(blocks[owner][index]));
  size_t total = 0;
  if (MallocExtension_GetNumericProperty) {
    EXPECT(MallocExtension_GetNumericProperty("generic.current_allocated_bytes", &total));
  } else {
    const struct mallinfo info = mallinfo(); // glibc 2.28 has no mallinfo2.
    total = (size_t)info.uordblks + (size_t)info.hblkhd;
  }
  say("burst %#zx %zu\n", (size_t)burst, sizeof burst);
  say("total %zu\n", total, 0);
  damage(blocks[0]);
  if (is("churn"))
    EXPECT(!pthread_create(&thread, NULL, churn, NULL));
  say("ready\n", 0, 0);
  if (is("churn-alone"))
    churn(NULL);
  _exit((int)read(0, &total, 1));
}
