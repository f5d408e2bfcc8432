// A parent that idles and then forks a worker. The worker has two named threads, nested scopes, a
// pool, two globals that retain blocks of one site, many lost blocks, and sites that grow.

#define _GNU_SOURCE
#include <memprof/pool.h>
#include <memprof/scope.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

struct crate {
  struct crate *next;
  char *label;
};

static void *volatile kept;
static struct crate *north, *south, *arrivals;

static void stack_up(struct crate **pile, size_t label_size) {
  struct crate *crate = malloc(sizeof *crate);
  crate->label = calloc(1, label_size);
  crate->next = *pile;
  *pile = crate;
}

static void build(void) { stack_up(&north, 70000); }
static void build2(void) { stack_up(&south, 3000); }

// One site with 200 stacks, which together hold 30.5 MiB.
static void *descend(int depth) { return depth ? descend(depth - 1) : malloc(160000); }
static void spread(void) {
  void *blocks[200];
#define TEN(step) step step step step step step step step step step
  void **next = blocks;
  // NOLINTNEXTLINE(bugprone-macro-repeated-side-effects)
  TEN(TEN(*next++ = descend(0); *next++ = descend(1);))
  usleep(30000);
  while (next > blocks)
    free(*--next);
}

// A dropped block, with a larger one that is lost with it.
static void *victim(void) { return calloc(1, 12000); }
static void drop(void) { *(void **)(kept = malloc(8)) = victim(); }

// The test generates this: 150 sites, each of which loses under 1% of the total.
void lose_at_many_sites(void);

static void *sort(void *name) {
  pthread_setname_np(pthread_self(), name);
  const memprof_scope scope = memprof_thread_scope_begin("sort");
  for (size_t round = 0; round < strlen(name); round++)
    free(strdup(name)), build2();
  memprof_scope_end(scope);
  return NULL;
}

// Three sites grow steadily, and flood() grows much faster, in steps.
static void trickle(void) {
  static void *volatile drops[2][60];
  static size_t count;
  stack_up(&arrivals, 5000);
  drops[0][count] = calloc(1, 4000);
  drops[1][count++] = calloc(1, 3000);
}
static void flood(void) { kept = calloc(1, 400000); }

static void a_function_with_a_name_that_is_too_long_for_any_column_of_the_table_of_sites(void) {
  free(calloc(1, 500));
}

static void work(void) {
  a_function_with_a_name_that_is_too_long_for_any_column_of_the_table_of_sites();
  const memprof_scope outer = memprof_scope_begin("load");
  spread(), build();
  const memprof_scope inner = memprof_scope_begin("index");
  build(), build2(), drop(), lose_at_many_sites();
  memprof_scope_end(inner);
  memprof_scope_end(outer);
  for (char **name = (char *[]){"picker", "packer too", NULL}; *name; name++) {
    pthread_t thread;
    pthread_create(&thread, NULL, sort, *name);
    pthread_join(thread, NULL);
  }
  static struct memprof_pool shelves = MEMPROF_POOL("shelves");
  static char shelf[60][2000];
  static void *volatile floods[60];
  for (int round = 0; round < 60; round++, usleep(25000)) {
    trickle();
    memprof_pool_allocated(&shelves, shelf[round], sizeof *shelf);
    if (round % 20 == 10)
      flood(), floods[round] = kept;
  }
  kept = floods[10];
}

int main(int count, char **arguments) {
  (void)count;
  kept = malloc(1000000);
  for (int round = 0; round < 20; round++, usleep(25000))
    free(malloc(10));
  if (!fork()) {
    strcpy(arguments[0], "worker"); // NOLINT(clang-analyzer-security.insecureAPI.strcpy)
    work();
    exit(0);
  }
  while (!waitpid(-1, NULL, WNOHANG))
    free(malloc(10)), usleep(25000);
}
