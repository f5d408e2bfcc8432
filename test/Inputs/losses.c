// Loses some blocks and keeps others in every kind of place. A lost block has an odd size.
#define _GNU_SOURCE
#include "expect.h"

#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

struct node {
  struct node *left, *right;
};

#define SITE(name)                                                                                 \
  NOINLINE static void *name(size_t size) { return KEEP(calloc(1, size)); }
// clang-format off
SITE(tree_top) SITE(tree_node) SITE(ring_node) SITE(ring_tail) SITE(lone) SITE(past_end)
SITE(by_ended_thread) SITE(by_waiting_thread) SITE(unmapped) SITE(in_freed) SITE(last) SITE(kept)
    // clang-format on

    static void *volatile global,
        *volatile inside, *volatile beyond, *volatile chain;
static __thread void *volatile local;
static pthread_barrier_t ready;
static pthread_key_t key;

NOINLINE static void scrub(void) {
  char space[1 << 15];
  memset(KEEP(&space[0]), 0, sizeof space);
  CLEAR_SCRATCH_REGISTERS();
}

static struct node *grow(int depth) {
  struct node *node = tree_node(33);
  if (depth)
    node->left = grow(depth - 1), node->right = grow(depth - 1);
  return node;
}

NOINLINE static void lose(void) {
  struct node *below = grow(3), *top = tree_top(101);
  top->left = below;
  struct node *tail = ring_tail(71), *first = ring_node(51), *node = first;
  for (int index = 1; index < 5; index++)
    node = node->left = ring_node(51);
  node->left = first;
  node->right = tail;
  for (int index = 0; index < 3; index++)
    lone(1001);
  void **holder = kept(400);
  holder[20] = in_freed(203);
  free(KEEP(holder));
  void **mapping = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  *mapping = unmapped(305);
  munmap(KEEP(mapping), 4096);
  beyond = (char *)past_end(145) + 145;
}

NOINLINE static void keep(void) {
  global = kept(10);
  inside = (char *)kept(1000) + 999;
  local = kept(12);
  pthread_setspecific(key, kept(14));
  for (int index = 0; index < 1000; index++) {
    struct node *node = kept(32);
    node->left = chain;
    chain = node;
  }
  void **large = kept(20 << 20);
  large[(20 << 20) / sizeof *large - 1] = kept(16);
  const int kinds[] = {MAP_PRIVATE, MAP_SHARED, MAP_PRIVATE};
  for (int index = 0; index < 3; index++) {
    void **mapping =
        mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE, kinds[index] | MAP_ANONYMOUS, -1, 0);
    mapping[9999] = index ? kept(18) : large;
#ifndef FOR_VALGRIND // It does not look there.
    if (index == 2)
      mprotect(mapping, 1 << 20, PROT_READ);
#endif
  }
}

NOINLINE static void drop(void *(*site)(size_t), size_t size) { (void)KEEP(!site(size)); }

static void *end(void *unused) {
  void *volatile block = by_ended_thread(501);
  return (void)block, unused;
}

static void *wait_with_signals_blocked(void *unused) {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, NULL);
  void *volatile block = kept(20);
  local = kept(22);
  drop(by_waiting_thread, 603);
  scrub();
  pthread_barrier_wait(&ready);
  while (block)
    pause();
  return unused;
}

// Only registers have the pointers.
static void *spin(void *unused) {
  uintptr_t plain = ~(uintptr_t)kept(24), vector = ~(uintptr_t)kept(26);
  plain = KEEP(plain), vector = KEEP(vector);
  scrub();
  pthread_barrier_wait(&ready);
#ifdef FOR_VALGRIND // It looks at neither vector registers nor this loop's end.
  ((void **)((struct node *)chain)->left)[1] = (void *)~vector;
  ((void **)chain)[1] = (void *)~plain;
  for (;;)
    pause();
#endif
  SPIN_HOLDING(plain, vector);
  return unused;
}

int main(void) {
  pthread_t thread;
  pthread_key_create(&key, NULL);
  pthread_barrier_init(&ready, NULL, 3);
  keep();
  pthread_create(&thread, NULL, wait_with_signals_blocked, NULL);
  pthread_create(&thread, NULL, spin, NULL);
  pthread_barrier_wait(&ready);
  pthread_create(&thread, NULL, end, NULL);
  pthread_join(thread, NULL);
  lose();
  usleep(200 * 1000);
  drop(last, 3015); // In glibc, the top of the heap begins inside it.
  scrub();
  return 0;
}
