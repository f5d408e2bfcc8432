// A little of all that the HTML report shows: threads, a pool, a mapping, a leak, a cache and
// growth.

#define _GNU_SOURCE
#include <stdlib.h>

static void *volatile kept;
static void same_name(size_t size) { kept = malloc(size); }

#ifdef LIBRARY
void in_library(void) { same_name(70000); }
#else

#include <memprof/pool.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

void in_library(void);
static void **cache, **orders;

static void *serve(void *unused) {
  pthread_setname_np(pthread_self(), "clerk");
  for (int round = 0; round < 100; round++, usleep(25000)) {
    void **order = calloc(1, 2000);
    *order = orders;
    orders = order;
  }
  return unused;
}

static void fill_cache(void) {
  cache = calloc(100, sizeof *cache);
  for (int index = 0; index < 100; index++)
    cache[index] = calloc(1, 10000);
}

static void lose(void) {
  for (int round = 0; round < 3; round++)
    kept = malloc(500);
}

int main(void) {
  pthread_t thread;
  char *arena = memset(
      mmap(NULL, 4 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1, 4 << 20);
  static struct memprof_pool shelves = MEMPROF_POOL("shelves");
  memprof_pool_allocated(&shelves, arena, 123456);
  fill_cache(), lose(), in_library(), same_name(30000);
  pthread_create(&thread, NULL, serve, NULL);
  pthread_join(thread, NULL);
}
#endif
