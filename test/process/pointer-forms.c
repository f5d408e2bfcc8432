// A block is not lost if the program can still get at it, whatever form the pointer has and
// wherever it lies. Each case also loses 77 bytes.
//
// RUN: %cc -O2 -g -Wl,-z,now %s -o program
// RUN: lost() { memprof report $1 --json | %json 'totals["lost"]'; }
// RUN: memprof run -q --retainers -o collected -- ./program && lost collected | grep -x 77
// RUN: MEMPROF_OPTIONS=detect_leaks=1:log_path=alone/p %run ./program && lost alone | grep -x 77
//
// The kernel holds a signal stack or an event's data only until the program takes it back.
// RUN: memprof run -q -o withdrawn -- ./program withdrawn && lost withdrawn | grep -x $((77 + 65536 + 21))

#define _GNU_SOURCE
#include "../Inputs/expect.h"

#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

struct __attribute__((packed)) record {
  char kind;
  void *text;
};

static void *volatile kept[8];
static volatile uintptr_t tagged_head;
static volatile struct record packed_global;
static pthread_barrier_t ready;
static int is_withdrawn;

NOINLINE static void scrub(void) {
  char space[1 << 14];
  memset(KEEP(&space[0]), 0, sizeof space);
  CLEAR_SCRATCH_REGISTERS();
}

// A lock-free list keeps a counter in the top bits, and may link a member of each node.
NOINLINE static void tagged(void) {
  for (uintptr_t counter = 1; counter < 100; counter++) {
    uintptr_t *link = (uintptr_t *)calloc(1, 40) + counter % 3;
    *link = tagged_head;
    tagged_head = counter * 601 << 48 | (uintptr_t)link;
  }
}

// The array is longer than the scan reads at once, so some pointers lie across two reads.
NOINLINE static void packed(void) {
  enum { COUNT = 100000 };
  struct record *records = kept[0] = calloc(COUNT, sizeof *records);
  for (int index = 0; index < COUNT; index++)
    records[index] = (struct record){(char)index, calloc(1, 3)};
  packed_global.text = calloc(1, 5);
}

NOINLINE static void protected(void) {
  void **block = kept[1] = memset(aligned_alloc(PAGE, 2 * PAGE), 0, 2 * PAGE);
  void **mapping = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  block[1] = malloc(7), mapping[1] = malloc(9);
  EXPECT(!mprotect(block, 2 * PAGE, PROT_NONE) && !mprotect(mapping, PAGE, PROT_NONE));
}

// Without headers the second buffer begins where the first ends, as a vector's end pointer would.
NOINLINE static void like_vectors(void) {
  char **first = kept[2] = calloc(3, sizeof *first), **second = kept[3] = calloc(3, sizeof *second);
  first[0] = first[1] = malloc(1024), first[2] = malloc(1024);
  second[0] = malloc(1024), second[1] = second[2] = malloc(1024);
}

NOINLINE static void signal_stack(void) {
  EXPECT(!sigaltstack(&(stack_t){.ss_sp = malloc(65536), .ss_size = 65536}, NULL));
}

static void *hold_signal_stack(void *unused) {
  signal_stack(), scrub();
  for (pthread_barrier_wait(&ready);;)
    pause();
  return unused;
}

NOINLINE static void in_kernel(void) {
  const int poller = epoll_create1(0), event = eventfd(0, 0);
  EXPECT(!epoll_ctl(poller, EPOLL_CTL_ADD, event, &(struct epoll_event){EPOLLIN, {malloc(21)}}));
  static timer_t timer; // Before glibc 2.34, it points to a block.
  struct sigevent notice = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGALRM};
  notice.sigev_value.sival_ptr = malloc(23);
  EXPECT(!timer_create(CLOCK_MONOTONIC, &notice, &timer));
  struct robust_list_head *head = calloc(1, sizeof *head);
  head->list.next = &head->list;
  EXPECT(!syscall(SYS_set_robust_list, head, sizeof *head));
  if (is_withdrawn)
    EXPECT(!close(poller) && !sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL));
}

NOINLINE static void lose(void) { (void)KEEP(!KEEP(calloc(1, 77))); }

int main(int count, char **arguments) {
  pthread_t thread;
  is_withdrawn = count > 1;
  EXPECT(!pthread_barrier_init(&ready, NULL, 2) &&
         !pthread_create(&thread, NULL, hold_signal_stack, NULL));
  pthread_barrier_wait(&ready);
  tagged(), packed(), protected(), like_vectors(), signal_stack(), in_kernel(), lose(), scrub();
}
