// Every dump is a whole snapshot, whoever asks for it and whenever.
//
// RUN: %cc -O1 -w %s -o program
// RUN: %run ./program repeated
// RUN: for file in first second memprof.profraw.*; do \
// RUN:   %sites count,live_blocks $file | FileCheck %s || exit 1; done
// CHECK: <1401> count=1 live_blocks=1;
// CHECK: <1403> count=1 live_blocks=0;
//
// RUN: rm memprof.profraw.* && %run ./program in-handler > made
// RUN: %sites count memprof.profraw.* | grep "<1405> count=$(cat made);"
//
// RUN: %run timeout -s KILL 30 ./program in-dump
//
// RUN: killed() { rm -f memprof.profraw.*; MEMPROF_OPTIONS=$1 %status 137 %run ./program $2 && \
// RUN:   %sites count,live_blocks memprof.profraw.* | grep -E "$3"; }
// RUN: killed dump_signal=SIGUSR2 signal "<1401> count=1 "
// RUN: killed dump_interval=1 slow "<1407> count=[0-9]{2,3} "
// RUN: killed checkpoints=1:verbosity=1 growing "<100000> count=(1[6-9]..|2000) " 2> said
// RUN: test $(grep -c "wrote the profile" said) -le 12
// RUN: rm memprof.profraw.* && %status 137 %run ./program growing && not ls memprof.profraw.*

#include "../Inputs/expect.h"

#include <signal.h>
#include <unistd.h>

static volatile sig_atomic_t dumps;

static void dump_as(const char *name) {
  char path[64];
  snprintf(path, sizeof path, "memprof.profraw.%d", getpid());
  EXPECT(!__memprof_profile_dump() && !rename(path, name));
}

static void on_alarm(int number) {
  (void)number;
  EXPECT(!__memprof_profile_dump());
  if (++dumps < 100)
    ualarm(300, 0);
}

int main(int count, char **arguments) {
  KEEP(malloc(1401));
  BLIP(1403);
  if (IS("repeated")) {
    dump_as("first"), dump_as("second");
    return 0;
  }
  if (IS("in-handler")) {
    long made = 0;
    signal(SIGALRM, on_alarm);
    for (ualarm(300, 0); dumps < 100; made++)
      BLIP(1405);
    return printf("%ld\n", made) < 0;
  }
  if (IS("in-dump")) {
    signal(SIGALRM, on_alarm);
    for (ualarm(300, 0); dumps < 100;)
      EXPECT(!__memprof_profile_dump());
    return 0;
  }
  if (IS("signal"))
    raise(SIGUSR2);
  for (int step = 0; IS("slow") && step < 130; step++)
    BLIP(1407), usleep(10000);
  for (int step = 0; IS("growing") && step < 2000; step++)
    KEEP(malloc(100000));
  return raise(SIGKILL);
}
