// The profiler knows its own memory by a list. What the program keeps out of core dumps is the
// program's: it counts in the RSS, and its pointers keep blocks reachable.
//
// RUN: cc -O1 -w -shared -fPIC -DPLUGIN %s -o plugin.so && %cc -O1 -w %s -o program
// RUN: holds() { memprof report out --json | %json "(lambda r: $1 or (r, totals))(run['resident'])" | tee /dev/stderr | grep -x True; }
// RUN: memprof run -q -o out -- ./program plugin && holds "totals['lost'] == 0 and mib(r['static'] + r['other']) == 16"
//
// Many threads need more than one page of the list. Their states are not the program's memory.
// RUN: rm -rf out && memprof run -q -o out -- ./program threads && holds "r['other'] < 1 << 20"

#define _GNU_SOURCE
#include "../Inputs/expect.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sys/mman.h>

#ifdef PLUGIN
void *table[1 << 21] __attribute__((aligned(65536)));

void fill(void) {
  madvise(table, sizeof table, MADV_DONTDUMP);
  memset(table, 0, sizeof table);
  for (int index = 0; index < 1000; index++)
    table[index] = malloc(1000);
}
#else
enum { THREADS = 400 };
static pthread_barrier_t all_started;

static void *allocate_and_wait(void *unused) {
  void *volatile block = malloc(100);
  pthread_barrier_wait(&all_started);
  free(block);
  return unused;
}

int main(int count, char **words) {
  if (!strcmp(words[1], "plugin"))
    ((void (*)(void))dlsym(dlopen("./plugin.so", RTLD_NOW), "fill"))();
  if (!strcmp(words[1], "threads")) {
    pthread_t threads[THREADS];
    pthread_barrier_init(&all_started, NULL, THREADS);
    for (int index = 0; index < THREADS; index++)
      EXPECT(!pthread_create(&threads[index], NULL, allocate_and_wait, NULL));
    for (int index = 0; index < THREADS; index++)
      pthread_join(threads[index], NULL);
  }
}
#endif
