// A fiber outlives the fiber or the thread that started it, while its outermost frame still points there.
//
// RUN: for level in -O0 -O2; do rm -f memprof.profraw.* && %cc -w $level %s -o program && \
// RUN:   %run ./program && %sites count memprof.profraw.* | FileCheck %s || exit 1; done
// CHECK: <1151> count=3;
// CHECK: <1152> count=8;

#include "../Inputs/expect.h"

#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>

enum { STACK_SIZE = 1 << 18 };

static char *stacks; // The child's, and right above it its parent's.
static ucontext_t home, parent, child;

static void live(size_t size) {
  for (;;) {
    BLIP(size);
    swapcontext(&child, &home);
  }
}

// As with GNU Pth, a signal frame ends the child's stack.
static jmp_buf in_handler;
static void handler(int number) {
  if (setjmp(in_handler))
    live(1151);
}

static void start_by_signal(void) {
  stack_t stack = {.ss_sp = stacks, .ss_size = STACK_SIZE}, old;
  sigaction(SIGUSR2, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, NULL);
  EXPECT(!sigaltstack(&stack, &old) && !raise(SIGUSR2) && !sigaltstack(&old, NULL));
  longjmp(in_handler, 1);
}

// As with libdill, the child runs on in a frame whose unwind table describes the old stack.
static void start_by_switch(void) { CALL_ON_STACK(stacks + STACK_SIZE, live, 1152L); }

static void orphan(void (*start)(void)) {
  stacks = mmap(NULL, 2 * STACK_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
  getcontext(&parent);
  parent.uc_stack = (stack_t){.ss_sp = stacks + STACK_SIZE, .ss_size = STACK_SIZE};
  makecontext(&parent, start, 0);
  swapcontext(&home, &parent);
  swapcontext(&home, &child);
  EXPECT(!mprotect(stacks + STACK_SIZE, STACK_SIZE, PROT_NONE));
  swapcontext(&home, &child);
}

static void *start_and_end(void *unused) {
  volatile int times = 0;
  BLIP(1);
  getcontext(&home);
  if (!times++)
    start_by_switch();
  for (int time = 0; time < 3; time++)
    swapcontext(&home, &child);
  return unused;
}

static void *take_over(void *turn) {
  pthread_barrier_wait(turn);
  swapcontext(&home, &child);
  return NULL;
}

static void change_threads(void) {
  pthread_t first, second;
  pthread_attr_t large; // More than glibc keeps, so joining unmaps it.
  pthread_barrier_t turn;
  stacks = mmap(NULL, 64 * STACK_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
  EXPECT(!pthread_barrier_init(&turn, NULL, 2) && !pthread_create(&second, NULL, take_over, &turn));
  EXPECT(!pthread_attr_init(&large) && !pthread_attr_setstacksize(&large, 64 << 20));
  EXPECT(!pthread_create(&first, &large, start_and_end, NULL) && !pthread_join(first, NULL));
  pthread_barrier_wait(&turn);
  EXPECT(!pthread_join(second, NULL));
}

int main(void) {
  change_threads();
  orphan(start_by_signal);
  orphan(start_by_switch);
}
