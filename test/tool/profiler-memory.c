// The note on a small heap reasons from the program's own RSS. Here the profiler's records of many
// distinct stacks are most of the process's memory, and the heap is most of the program's.
//
// RUN: cc -O1 -w -fno-builtin -fno-optimize-sibling-calls %s -o program
// RUN: memprof run -q -o out -- ./program && memprof report --full out > report
// RUN: memprof report out --json | %json "run['peak_rss'] > 20 << 20 > 2 * run['resident']['total']" | grep -x True
// RUN: not grep "of the peak RSS" report
// RUN: memprof run -q -o mapped -- ./program mapped && memprof report --full mapped > report
// RUN: grep -E "of the peak RSS of 3[2-6]\.[0-9] MiB, without the profiler" report

#include "../Inputs/expect.h"

#include <sys/mman.h>

// Allocates from 2^depth stacks.
NOINLINE static void branch(int depth) {
  if (!depth) {
    BLIP(10);
    return;
  }
  branch(depth - 1);
  branch(depth - 1);
}

int main(int count, char **arguments) {
  branch(17);
  if (IS("mapped"))
    memset(mmap(NULL, 32 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1,
           32 << 20);
}
