// subject [undumped]: a process with known memory, which waits to be examined. It writes shell
// variables with the addresses to the file `facts`.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#ifndef TEXT
#define TEXT "in-the-binary"
#endif

// The text lies beyond the first page and the code, in a page that no core has.
static const struct {
  char padding[128 * 1024], text[32];
} constant = {"padding", TEXT};
static char never_touched[1 << 20];
char *undumped;

static pthread_barrier_t started;
static void *thread_pointer;

static void *wait_forever(void *unused) {
  thread_pointer = __builtin_thread_pointer();
  pthread_barrier_wait(&started);
  for (;;)
    pause();
  return unused;
}

static char *map(size_t size, int flags) {
  return mmap(NULL, size, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS, -1, 0);
}

int main(int count, char **arguments) {
  const size_t page = (size_t)getpagesize();
  char *sparse = strcpy(map(16 << 20, MAP_PRIVATE), "first-page");
  char *shared = strcpy(map(page, MAP_SHARED), "shared");
  char *hidden = strcpy(map(page, MAP_PRIVATE), "protected");
  mprotect(hidden, page, PROT_NONE);
  madvise(sparse, 16 << 20, MADV_NOHUGEPAGE);
  if (count > 1 && !strcmp(arguments[1], "undumped")) {
    undumped = (char *)memset(map(3 * page, MAP_PRIVATE), 'x', 3 * page) + page;
    madvise(undumped, page, MADV_DONTDUMP);
  }
  pthread_t thread;
  pthread_barrier_init(&started, NULL, 2);
  pthread_create(&thread, NULL, wait_forever, NULL);
  pthread_barrier_wait(&started);
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  FILE *facts = fopen("facts.new", "w");
  fprintf(facts, "pid=%d heap=%p constant=%p bss=%p sparse=%p untouched=%p shared=%p hidden=%p\n",
          getpid(), strdup("on-the-heap"), constant.text, never_touched + sizeof never_touched / 2,
          sparse, sparse + (8 << 20), shared, hidden);
  fprintf(facts, "undumped=%#lx pointer=%p stack=%p\n", (long)undumped, thread_pointer, &thread);
  fclose(facts);
  rename("facts.new", "facts");
  for (;;)
    pause();
}
