// Takes orders of the form "NAME MIB" on standard input, and answers each with "done".
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define SITE __attribute__((noinline))
enum { MIB = 1 << 20, THREADS = 4 };
void **small_list, **varied_list, **thread_lists[THREADS], *volatile last;

// Each of these blocks takes 32 bytes of glibc's, and 4 of the profiler's table.
SITE void add_small(void ***list, long mib) {
  for (long count = mib * MIB / 32; count--;) {
    void **node = malloc(24);
    *node = *list, *list = node;
  }
}

SITE void add_varied(long mib) {
  for (long left = mib * MIB, size; left > 0; left -= size) {
    void **node = malloc(size = 16 + left * 7919 % 401);
    memset(node, 1, size), *node = varied_list, varied_list = node;
  }
}

SITE void add_large(long mib) { last = memset(malloc(mib * MIB), 1, mib * MIB); }

static void drop(void ***list) {
  for (void **node; (node = *list); free(node))
    *list = *node;
}

// Allocates from a stack of its own for each value of `path`.
SITE void branch(long path, int depth) {
  if (!depth)
    free(last = malloc(8));
  else if (path & 1)
    branch(path / 2, depth - 1), last = NULL;
  else
    branch(path / 2, depth - 1), last = &last;
}

static long share;
static void *work(void *list) {
  for (long round = 0; round < share; round++) {
    add_small(list, 1);
    for (int turn = 0; turn < 20000; turn++)
      free(realloc(malloc(turn % 300 + 1), 2 * (turn % 300) + 1));
  }
  return NULL;
}

static void obey(const char *order, long mib) {
  pthread_t threads[THREADS];
  int status;
  if (!strcmp(order, "small")) {
    add_small(&small_list, mib);
  } else if (!strcmp(order, "varied")) {
    add_varied(mib);
  } else if (!strcmp(order, "large")) {
    add_large(mib);
  } else if (!strcmp(order, "map")) {
    if (mmap(NULL, mib * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE,
             -1, 0) == MAP_FAILED)
      abort();
  } else if (!strcmp(order, "stacks")) { // In thousands.
    for (long path = 0; path < mib * 1000; path++)
      branch(path, 20);
  } else if (!strcmp(order, "drop")) {
    drop(&small_list);
    for (int index = 0; index < THREADS; index++)
      drop(&thread_lists[index]);
  } else if (!strcmp(order, "threads")) {
    share = mib / THREADS;
    for (int index = 0; index < THREADS; index++)
      pthread_create(&threads[index], NULL, work, &thread_lists[index]);
    for (int index = 0; index < THREADS; index++)
      pthread_join(threads[index], NULL);
  } else if (!strcmp(order, "fork")) {
    if (!fork())
      add_varied(mib), _exit(0);
    if (wait(&status) < 0 || status)
      abort();
  }
  free(last = malloc(1));
}

int main(void) {
  char order[16];
  long mib;
  printf("%d\n", getpid()), fflush(stdout);
  while (scanf("%15s %ld", order, &mib) == 2)
    obey(order, mib), puts("done"), fflush(stdout);
}
