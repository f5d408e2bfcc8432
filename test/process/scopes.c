// A program names scopes. Each has its own peak, allocations and lost blocks, in both runtimes.
//
// RUN: %cc -O1 -g -fno-builtin -Wall -Wextra -Werror -I %source/include %s -o program
// RUN: ./program phases && memprof run -q -o out -- ./program phases
// RUN: figures() { memprof report "$@" --json | %json '[totals[name] for name in "peak allocations leaked lost".split()]'; }
// RUN: groups() { memprof report "$@" --group scope --top 0 --json | %json \
// RUN:   'sorted((e["scope"], e["peak"], e["allocations"], e["lost"]) for e in rankings["allocations"] if e["scope"])'; }
// RUN: memprof merge out -o merged
//
// A phase of 3 MiB follows a start-up of 50, and frees that meanwhile. `request` runs 3,000 times.
// Each use frees the block that the one before has kept, and one has the largest peak.
// RUN: for input in out merged; do \
// RUN:   figures $input --scope phase | grep -Fx "[3145728, 4, 77, 77]" && \
// RUN:   figures $input --scope inner | grep -Fx "[1048653, 2, 77, 77]" && \
// RUN:   figures $input --scope request | grep -Fx "[900, 6000, 100, 0]" && \
// RUN:   figures $input --scope cache | grep -Fx "[10, 5000, 0, 0]" && \
// RUN:   figures $input --scope filling | grep -Fx "[50000, 5001, 0, 0]" && \
// RUN:   figures $input --scope 'in*' --scope request | grep -Fx "[1048653, 6002, 177, 77]" && \
// RUN:   groups $input | grep -Fx "[('cache', 10, 5000, 0), ('filling', 50000, 5001, 0), ('inner', 1048653, 2, 77), ('phase', 3145728, 4, 77), ('request', 900, 6000, 0)]" \
// RUN:   || exit 1; done
// RUN: test "$(figures out)" = "$(figures out --group scope)" && test "$(figures out)" = "$(figures merged)"
// RUN: memprof report out --scope phase --by peak | FileCheck %s --check-prefix=PHASE
// PHASE: Scope phase: peak 3.00 MiB, begun once
// PHASE: Peak heap 3.00 MiB in 2 blocks
// PHASE: 2.00 MiB {{.*}} hold_more at
// PHASE: 1.00 MiB {{.*}} phases at
// RUN: memprof report --full out | FileCheck %s --check-prefix=WHOLE
// WHOLE: Scopes phase: peak 3.00 MiB
// WHOLE: 5 scopes in all
// WHOLE: Peak heap 51.0 MiB
// RUN: memprof report out --json | %json '[s["count"] for s in run["scopes"]]' | grep -Fx "[1, 1, 1, 3000, 5000]"
//
// RUN: memprof check out --scope phase --peak 3MiB --peak hold_more=3MiB && memprof check out --scope cache --peak 10
// RUN: %status 1 memprof check out --scope phase --peak 3145727
// RUN: %status 1 memprof check out --scope phase --lost 0 && memprof check out --scope request --lost 0
// RUN: %status 2 memprof check out --scope phase --resident 1G
// RUN: %status 2 memprof check out --scope phaze --lost 0 2>&1 | grep "no scope is named 'phaze'"
// RUN: memprof run -q -o plain -- ./program none && %status 2 memprof report plain --group scope 2>&1 | grep "has no scopes"
//
// Several processes are summed, with the largest peak.
// RUN: memprof run -q --retainers -o larger -- ./program phases 2
// RUN: figures out larger --scope phase | grep -Fx "[5242880, 8, 154, 154]"
// RUN: memprof diff out larger --group scope --by peak | grep "+2.00 MiB .*phase"
// RUN: memprof diff out larger --scope phase --by peak | grep "+2.00 MiB .*hold_more"
// RUN: memprof report larger --group scope --by retained | grep "100 B .*request"
// RUN: for format in html pprof callgrind massif folded; do \
// RUN:   memprof export out --scope phase --format $format -o $format && \
// RUN:   memprof export out --group scope --format $format -o all.$format || exit 1; done
// RUN: grep -x mem_heap_B=3145728 massif && grep "^phase;.*hold_more 2097152" all.folded
// RUN: grep -F "request: peak 900 B, begun 3,000 times" all.html
//
// The compiler sees one MemInfoBlock for a stack, whatever scopes it was in.
// RUN: memprof run -q -o one -- ./program names 1 && memprof run -q -o many -- ./program names 300
// RUN: blocks() { memprof report "$@" --group stack --by allocations --top 0 --json | %json 'len(rankings["allocations"])'; }
// RUN: test $(blocks one) = $(blocks many) && %sites count many/* | grep -F "<1> count=300;"
//
// In a series, an outer scope grows with its inner ones. A stalled machine may hide both trends.
// RUN: MEMPROF_OPTIONS=keep_dumps=1:log_path=series/p %run ./program grow
// RUN: memprof report series --group scope --by growth --json | %json 'sorted(e["scope"] for e in rankings["growth"])' | grep -Fx -e "['service', 'step']" -e "[]"
//
// A corrupt record is refused.
// RUN: %python -c 'import sys; d = open("merged", "rb").read(); at = d.index(b"filling"); open("corrupt", "wb").write(d[:at - 2] + b"\1" + d[at - 1:])'
// RUN: %status 2 memprof report corrupt 2>&1 | grep "the name of scope .* has no end"
//
// The process writes the same without the tool.
// RUN: MEMPROF_OPTIONS=log_path=alone/p %run ./program phases && figures alone --scope request | grep -F "[900, 6000, 100,"
//
// Each thread's use has its own peak, and another thread's free counts. A thread may end inside one.
// RUN: memprof run -q -o threads -- ./program threads
// RUN: groups threads | grep -E "^\[\('all', [0-9]+, 8000[0-9], 0\), \('handed', 300, 2, 0\), \('job', 4000, 80000, 0\), \('left open', 5, 1, 0\)\]"
// RUN: memprof check threads --scope job --peak 4000
//
// A child continues the open scopes, with its own blocks. Exit and crashes leave them open.
// RUN: memprof run -q -o forked -- ./program fork && groups forked | grep -Fx "[('both', 700, 2, 0), ('own', 700, 2, 0)]"
// RUN: memprof check forked --scope own --peak 700
// RUN: %status 137 memprof run -q -o killed -- ./program killed
// RUN: memprof report killed --json | %json 'run["scopes"]' | grep -F "'name': 'last', 'count': 1, 'peak': 123, 'open': True"
//
// After longjmp, the end of the outer scope ends the inner one. Recursion is one use.
// RUN: memprof run -q -o jumped -- ./program jump
// RUN: groups jumped | grep -Fx "[('handler', 9, 1, 0), ('outer', 20, 1, 0), ('recursive', 1000, 100, 0), ('skipped', 20, 1, 0)]"
// RUN: memprof check jumped --scope outer --peak 20
//
// A scope that may have been cut short passes no gate, and neither does one that is too deep.
// RUN: for mode in crossed deep; do memprof run -q -o $mode -- ./program $mode && memprof check $mode --peak 1G && \
// RUN:   %status 2 memprof check $mode --scope s0 --peak 1G | grep "out of order, or was past a limit" || exit 1; done
//
// Names are any text.
// RUN: memprof run -q -o odd -- ./program odd && memprof report odd --group scope --by bytes > odd.txt
// RUN: grep -F '\x1b[2J\x0a</script>' odd.txt && grep -F "[unnamed]" odd.txt && test $(grep -c "xxx~" odd.txt) = 2
// RUN: memprof export odd --group scope --format html -o odd.html && test $(grep -c "</script>" odd.html) = $(grep -c "</script>" html)
//
// Blocks from a pause are in no figure, but still keep others reachable. Frees in a pause count.
// RUN: memprof run -q -o paused -- ./program pause && figures paused --scope with | grep -Fx "[70, 3, 30, 0]"
// RUN: memprof report paused --json | %json 'run["paused"], totals["lost"], totals["peak"] < 9999, run["unrecorded_blocks"]' | grep -Fx "(True, 0, True, 0)"
// RUN: for flags in "--lost 0" "--peak 1G" "--scope with --allocations 1M"; do \
// RUN:   %status 2 memprof check paused $flags | grep "recording was paused" || exit 1; done
// RUN: memprof check paused --scope without --lost 0 --peak 5 && memprof check paused --lost 0 --allow-incomplete
// RUN: memprof merge paused -o paused.merged && %status 2 memprof check paused.merged --scope with --lost 0

#define _GNU_SOURCE
#include "../Inputs/expect.h"

#include <memprof/scope.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define APART __attribute__((noinline)) static
enum { MIB = 1 << 20, CACHED = 5000 };

void *volatile kept, *volatile cache[CACHED];

APART void use(size_t size) { free(malloc(size)); }
APART void hold_more(size_t size) { free(malloc(size)); }
APART void lose(void) { kept = malloc(77), kept = NULL; }

static void use_in(const char *name, size_t size) {
  const memprof_scope scope = memprof_scope_begin(name);
  use(size);
  memprof_scope_end(scope);
}

APART void phases(size_t factor) {
  void *start_up = malloc(50 * MIB);
  const memprof_scope phase = memprof_scope_begin("phase");
  void *first = malloc(MIB);
  free(start_up);
  hold_more(factor * 2 * MIB);
  const memprof_scope inner = memprof_scope_begin("inner");
  free(first);
  lose();
  use(MIB);
  memprof_scope_end(inner);
  memprof_scope_end(phase);
}

APART void repeat(void) {
  for (int round = 0; round < 3000; round++) {
    const memprof_scope scope = memprof_thread_scope_begin("request");
    void *volatile fresh = malloc(100);
    free(kept);
    kept = fresh;
    use(round == 1500 ? 800 : 8);
    memprof_scope_end(scope);
  }
  // The outer scope must see the frees of blocks from many uses of the inner one.
  const memprof_scope filling = memprof_scope_begin("filling");
  for (int index = 0; index < CACHED; index++) {
    const memprof_scope scope = memprof_scope_begin("cache");
    cache[index] = malloc(10);
    memprof_scope_end(scope);
  }
  for (int index = 0; index < CACHED; index++)
    free(cache[index * 7 % CACHED]);
  use(49999);
  memprof_scope_end(filling);
}

static void *work(void *size) {
  for (int round = 0; round < 20000; round++) {
    const memprof_scope scope = memprof_thread_scope_begin("job");
    use((size_t)size);
    memprof_scope_end(scope);
  }
  return NULL;
}

static void *free_and_end(void *block) {
  memprof_thread_scope_begin("left open");
  free(block);
  use(5);
  return NULL;
}

static void *use_outside(void *unused) { return use(6), unused; }

static void *free_when_told(void *pipe_end) {
  void *block;
  EXPECT(read(*(int *)pipe_end, &block, sizeof block) == sizeof block);
  return free_and_end(block);
}

static void threads(void) {
  pthread_t ids[4];
  const memprof_scope all = memprof_scope_begin("all");
  for (size_t index = 0; index < 4; index++)
    EXPECT(!pthread_create(&ids[index], NULL, work, (void *)(1000 * (index + 1))));
  for (size_t index = 0; index < 4; index++)
    pthread_join(ids[index], NULL);
  memprof_scope_end(all);

  int ends[2];
  EXPECT(!pipe(ends) && !pthread_create(ids, NULL, free_when_told, ends));
  const memprof_scope handed = memprof_thread_scope_begin("handed");
  void *block = malloc(200);
  EXPECT(write(ends[1], &block, sizeof block) == sizeof block);
  pthread_join(*ids, NULL);
  use(300);
  memprof_scope_end(handed);
  EXPECT(!pthread_create(ids, NULL, use_outside, NULL) && !pthread_join(*ids, NULL));
}

static void fork_inside(void) {
  const memprof_scope both = memprof_scope_begin("both"), own = memprof_thread_scope_begin("own");
  void *block = malloc(500);
  const pid_t child = fork();
  free(block);
  if (!child)
    use(700);
  memprof_scope_end(own);
  memprof_scope_end(both);
  use(900);
  EXPECT(!child || wait(NULL) == child);
}

static void on_signal(int number) { (void)number, use_in("handler", 9); }

APART void recurse(int depth) {
  const memprof_scope scope = memprof_thread_scope_begin("recursive");
  void *block = malloc(10);
  if (depth > 1)
    recurse(depth - 1);
  free(block);
  memprof_scope_end(scope);
}

static void jump(void) {
  static jmp_buf place;
  const memprof_scope outer = memprof_scope_begin("outer");
  if (!setjmp(place)) {
    memprof_scope_begin("skipped");
    use(20);
    longjmp(place, 1);
  }
  memprof_scope_end(outer);
  use(30);
  recurse(100);
  signal(SIGUSR1, on_signal);
  raise(SIGUSR1);
}

static memprof_scope begin_numbered(int number) {
  char name[16];
  snprintf(name, sizeof name, "s%d", number);
  const memprof_scope scope = memprof_scope_begin(name);
  use(1);
  return scope;
}

static void odd_names(void) {
  static char name[5000];
  use_in("\033[2J\n</script>\xff", 1);
  use_in(NULL, 1);
  use_in(memset(name, 'x', sizeof name - 1), 1);
  name[4000] = 'y';
  use_in(name, 1);
}

APART void pause_inside(void) {
  memprof_resume(); // It has no pause.
  const memprof_scope with = memprof_scope_begin("with");
  void *before = malloc(40), *child = malloc(30);
  memprof_pause();
  memprof_thread_pause();
  memprof_resume();
  void **parent = malloc(10 * MIB), *brief = malloc(MIB);
  *parent = child;
  kept = parent;
  free(before);
  memprof_thread_resume();
  free(brief);
  use(35);
  memprof_scope_end(with);
  use_in("without", 5);
}

static void grow(void) {
  memprof_scope_begin("service");
  for (int index = 0; index < 12; index++) {
    const memprof_scope step = memprof_scope_begin("step");
    cache[index] = malloc(MIB);
    memprof_scope_end(step);
    usleep(20000);
    __memprof_profile_dump();
  }
}

int main(int count, char **arguments) {
  const char *mode = arguments[1];
  const int number = count > 2 ? atoi(arguments[2]) : 1;
  if (!strcmp(mode, "phases"))
    phases((size_t)number), repeat();
  if (!strcmp(mode, "none"))
    use(1);
  for (int index = 0; !strcmp(mode, "names") && index < number; index++)
    memprof_scope_end(begin_numbered(index));
  if (!strcmp(mode, "threads"))
    threads();
  if (!strcmp(mode, "fork"))
    fork_inside();
  if (!strcmp(mode, "killed"))
    memprof_scope_begin("last"), use(123), raise(SIGKILL);
  if (!strcmp(mode, "jump"))
    jump();
  if (!strcmp(mode, "crossed")) {
    const memprof_scope first = begin_numbered(1), second = begin_numbered(0);
    memprof_scope_end(first);
    memprof_scope_end(second);
  }
  for (int index = 0; !strcmp(mode, "deep") && index < 33; index++)
    begin_numbered(index);
  if (!strcmp(mode, "grow"))
    grow();
  if (!strcmp(mode, "odd"))
    odd_names();
  if (!strcmp(mode, "pause"))
    pause_inside();
  return 0;
}
