// changing MODE: a process to be copied. It writes the file `facts` once it is ready.
//
//   counting   A thread keeps two counters equal, one at each end of a heap of 64 MiB. A child
//              shares that heap. SIGUSR1 changes a text.
//   waiting    Threads wait in calls that a stop would disturb. If one returns, the process exits.
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { AREA_SIZE = 64 << 20 };
static char *heap, text[32] = "before";

// The first counter is written first, so at any moment it equals the last or is one ahead.
static void *count(void *unused) {
  for (unsigned long number = 1;; number++) {
    __atomic_store_n((unsigned long *)heap, number, __ATOMIC_RELEASE);
    __atomic_store_n((unsigned long *)(heap + AREA_SIZE - 64), number, __ATOMIC_RELEASE);
  }
  return unused;
}

static void *poll_briefly(void *unused) {
  for (const int set = epoll_create1(0); !epoll_wait(set, &(struct epoll_event){0}, 1, 20);) {
  }
  _exit(1);
  return unused;
}

static void *poll_for_long(void *unused) {
  epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, 3600 * 1000);
  _exit(2);
  return unused;
}

static void *write_to_full_pipe(void *unused) {
  static char bytes[1 << 20];
  int ends[2];
  _exit(pipe(ends) || write(ends[1], bytes, sizeof bytes) ? 3 : 4);
  return unused;
}

static void change(int signal) {
  strcpy(text, "after");
  fclose(fopen("changed", "w"));
  (void)signal;
}

// Only the main thread may get SIGUSR1, since the handler would interrupt another thread's call.
static void start(void *(*run)(void *)) {
  sigset_t blocked, before;
  sigemptyset(&blocked);
  sigaddset(&blocked, SIGUSR1);
  pthread_sigmask(SIG_BLOCK, &blocked, &before);
  pthread_create(&(pthread_t){0}, NULL, run, NULL);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
}

int main(int argument_count, char **arguments) {
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  signal(SIGUSR1, change);
  heap = memset(malloc(AREA_SIZE), 1, AREA_SIZE);
  if (argument_count > 1 && !strcmp(arguments[1], "counting")) {
    if (!fork())
      _exit(prctl(PR_SET_PDEATHSIG, SIGKILL) || pause());
    start(count);
  } else {
    start(poll_for_long);
    start(write_to_full_pipe);
  }
  start(poll_briefly);
  FILE *facts = fopen("facts.new", "w");
  fprintf(facts, "pid=%d first=%p last=%p text=%p\n", getpid(), heap, heap + AREA_SIZE - 64, text);
  fclose(facts);
  rename("facts.new", "facts");
  for (;;)
    pause();
}
