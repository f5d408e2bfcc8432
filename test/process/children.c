// Each block is counted once over all the files, however the process multiplies.
//
// RUN: %cc -O1 -w %s -o program
// RUN: sum() { rm -f memprof.profraw.*; %run timeout 100 ./program $1 && \
// RUN:   %sites count,live_blocks memprof.profraw.* | FileCheck %s --check-prefix=$2; }
// RUN: sum fork FORK && sum busy BUSY && sum spawn SPAWN && sum exec EXEC
// RUN: rm memprof.profraw.* && %run ./program fork && test $(ls memprof.profraw.* | wc -l) = 4
// RUN: rm memprof.profraw.* && MEMPROF_OPTIONS=follow_children=0 %run ./program fork
// RUN: test $(ls memprof.profraw.* | wc -l) = 1
// FORK: <1031> count=1 live_blocks=1;
// FORK: <1033> count=3 live_blocks=0;
// BUSY: <1031> count=1 live_blocks=1;
// BUSY: <1033> count=40 live_blocks=0;
// SPAWN: <1031> count=1 live_blocks=1;
// SPAWN: <1033> count=1 live_blocks=0;
// EXEC: <1031> count=6 live_blocks=6;
// EXEC: <1033> count=6 live_blocks=0;

#define _GNU_SOURCE
#include "../Inputs/expect.h"

#include <fcntl.h>
#include <pthread.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

static void churn(void) {
  void *blocks[100];
  for (int index = 0; index < 100; index++)
    blocks[index] = KEEP(malloc(index % 2 ? 30000 : 90000));
  for (int index = 0; index < 100; index++)
    free(blocks[index]);
}

static void *churn_forever(void *unused) {
  for (;;)
    churn();
  return unused;
}

static void expect_clean_exit(void) {
  int status;
  EXPECT(wait(&status) > 0 && !status);
}

static void exec_again(char *self, int step) {
  char next[] = {(char)('1' + step), '\0'}, *words[] = {self, "exec", next, NULL};
  EXPECT(execv("/etc/passwd", words) && execlp("no such program", "x", NULL));
  BLIP(1033);
  if (step == 0)
    execl(self, self, "exec", next, NULL);
  if (step == 1)
    execle(self, self, "exec", next, NULL, environ);
  if (step == 2)
    execvp(self, words);
  if (step == 3)
    execve(self, words, environ);
  if (step == 4)
    fexecve(open(self, O_RDONLY), words, environ);
}

int main(int count, char **arguments) {
  void *inherited = KEEP(malloc(1031));
  pthread_t thread;
  for (int index = 0; IS("busy") && index < 2; index++)
    pthread_create(&thread, NULL, churn_forever, NULL);
  for (int index = 0; index < (IS("fork") ? 3 : IS("busy") ? 40 : 0); index++) {
    if (!fork())
      free(inherited), churn(), BLIP(1033), (index % 2 ? exit : _exit)(0);
    expect_clean_exit();
  }
  if (IS("fork") && !fork())
    free(inherited), exit(0); // Records nothing, so writes nothing.
  if (IS("fork"))
    expect_clean_exit();
  if (IS("spawn")) {
    pid_t child;
    if (!vfork())
      execl("/etc/passwd", "x", NULL), _exit(0);
    expect_clean_exit();
    EXPECT(!posix_spawnp(&child, "true", NULL, NULL, (char *[]){"true", NULL}, environ));
    expect_clean_exit();
    EXPECT(!system("true"));
    BLIP(1033);
  }
  if (IS("exec"))
    exec_again(arguments[0], count > 2 ? atoi(arguments[2]) : 0);
  return 0;
}
