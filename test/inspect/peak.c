// `memprof run --inspect` examines the heap near its peak, and says how near. It harms no thread.
//
// RUN: gcc -O1 -g -pthread %s -o app
// RUN: inspect() { rm -rf $1 && memprof run -q --inspect -o $1 -- ./app $1 && \
// RUN:   memprof report $1 --json > $1.json; }
//
// A tidy program is caught before its first free, and what it has lost is still that of its exit.
// RUN: inspect tidy
// RUN: %json < tidy.json 'run["inspected"]["heap"]' 'run["inspected"]["blocks"]' \
// RUN:   'run["inspected"]["percent_of_peak"]' 'totals["retained"]' 'totals["lost"]' \
// RUN:   'rankings["retained"][0]["root"]["name"]' | xargs | FileCheck %s --check-prefix=TIDY
// TIDY: 2000000 20000 100.0 2000000 77 list
// RUN: memprof report --full tidy | FileCheck %s --check-prefix=TEXT
// RUN: memprof merge tidy -o merged && memprof report --full merged | FileCheck %s --check-prefix=TEXT
// TEXT: Inspected 1.91 MiB in 20,000 blocks, at {{.*}}: 100% of the peak
// TEXT: Retained at the inspection
//
// So is a peak that one large block makes, whether free or realloc ends it.
// RUN: for mode in large shrunk; do inspect $mode && \
// RUN:   %json < $mode.json 'run["inspected"]["heap"]' | grep -x 9000000 || exit 1; done
//
// A heap that turns down 40,000 times is inspected a few dozen times, and near its end.
// RUN: inspect saw
// RUN: %json < saw.json 'run["inspected"]["attempts"] < 60' \
// RUN:   'run["inspected"]["percent_of_peak"] > 90' | xargs | grep -x 'True True'
//
// Threads that wait are left waiting, and their stacks are roots. Others are held.
// RUN: inspect threads
// RUN: %json < threads.json 'run["inspected"]["percent_of_peak"] > 90' \
// RUN:   'run["inspected"]["heap"] - totals["retained"] < 10000' | xargs | grep -x 'True True'
//
// A forked child has its own inspection.
// RUN: inspect fork
// RUN: %json < fork.json 'run["inspected"]["processes"]' 'run["inspected"]["heap"]' | xargs | \
// RUN:   grep -x '2 3000000'
//
// A service that never frees is inspected once it is at rest, and that outlasts SIGKILL.
// RUN: (for try in $(seq 300); do memprof report --full killed 2>&1 | grep '^Inspected.*100%%' && break; \
// RUN:   sleep 0.1; done; touch enough) & \
// RUN:   %status 137 memprof run -q --inspect --every 0.1 -o killed -- ./app killed
// RUN: memprof report killed --json > killed.json
// RUN: %json < killed.json 'totals["retained"]' 'totals["lost"]' | xargs | grep -x '2000000 None'
//
// The linked runtime asks in the same way.
// RUN: %clang -O1 -g -pthread %s -o app && inspect tidy
// RUN: %json < tidy.json 'run["inspected"]["percent_of_peak"]' | grep -x 100.0
//
// RUN: %status 2 memprof run --inspect --sample 1M -- ./app tidy 2>&1 | grep 'inspect takes every'
#define _GNU_SOURCE
#include <assert.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

struct node {
  struct node *next;
  char rest[92];
} __attribute__((packed));
struct node *volatile list;
void *volatile kept;
static int ends[2];

static void grow(int count, int makes_temporaries) {
  while (count--) {
    struct node *node = calloc(1, sizeof *node);
    node->next = list;
    list = node;
    if (makes_temporaries) {
      kept = malloc(count % 100 ? 50 : 30000);
      free(kept);
    }
  }
}

static void tidy(void) {
  for (struct node *node; (node = list); free(node))
    list = node->next;
}

// A stop would make this call return early, with only the first byte.
static void *receive(void *unused) {
  char *volatile block = malloc(500000);
  assert(recv(ends[0], block, 2, MSG_WAITALL) == 2);
  free(block);
  return unused;
}

static void *poll_once(void *set) {
  struct epoll_event event;
  assert(epoll_wait((int)(long)set, &event, 1, 100000) == 1);
  return NULL;
}

static void run_threads(void) {
  pthread_t threads[2];
  int wake[2], set = epoll_create1(0);
  assert(!socketpair(AF_UNIX, SOCK_STREAM, 0, ends) && !pipe(wake) && write(ends[1], "a", 1));
  epoll_ctl(set, EPOLL_CTL_ADD, wake[0], &(struct epoll_event){EPOLLIN});
  pthread_create(&threads[0], NULL, receive, NULL);
  pthread_create(&threads[1], NULL, poll_once, (void *)(long)set);
  while (recv(ends[0], &(char){0}, 1, MSG_PEEK | MSG_DONTWAIT) > 0)
    usleep(1000);
  grow(40000, 0);
  tidy();
  assert(write(ends[1], "b", 1) && write(wake[1], "c", 1));
  pthread_join(threads[0], NULL);
  pthread_join(threads[1], NULL);
}

int main(int count, char **words) {
  const char *mode = words[count - 1];
  if (!strcmp(mode, "large") || !strcmp(mode, "shrunk")) {
    kept = malloc(9000000);
    if (*mode == 's')
      kept = realloc(kept, 100);
    free(kept);
  } else if (!strcmp(mode, "threads")) {
    run_threads();
  } else {
    grow(*mode == 's' ? 40000 : 20000, *mode == 's');
  }
  while (!strcmp(mode, "killed")) {
    if (!access("enough", F_OK))
      raise(SIGKILL);
    usleep(10000);
  }
  tidy();
  if (!strcmp(mode, "fork") && !fork()) {
    grow(10000, 0);
    tidy();
  }
  wait(NULL);
  kept = malloc(77);
  kept = NULL;
}
