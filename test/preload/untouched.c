// Small blocks that were never touched are not resident heap. Nor does the profiler touch them.
//
// RUN: %cc -O1 -w -fno-builtin %s -o program
// RUN: holds() { memprof report out --json | %json "(lambda r: $1 or r)(run['resident'])" | tee /dev/stderr | grep -x True; }
// RUN: memprof run -q -o out -- ./program && holds "3 <= mib(r['heap']) <= 6 and 36 <= mib(r['allocator']) <= 41"
// RUN: rm -r out && memprof run -q -o out -- ./program touched && holds "46 <= mib(r['heap']) <= 48"
// RUN: rm -r out && LD_PRELOAD=libjemalloc.so.2 memprof run -q -o out -- ./program && holds "1 <= mib(r['heap']) <= 6"

#include "../Inputs/expect.h"

#include <sys/mman.h>
#include <sys/prctl.h>

enum { BUFFERS = 1000, BUFFER_SIZE = 48 << 10, ROWS = 40000 };
char *buffers[BUFFERS], *rows[ROWS];

int main(int count, char **arguments) {
  prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
  for (int index = 0; index < BUFFERS; index++)
    buffers[index] = memset(malloc(BUFFER_SIZE), 1, IS("touched") ? BUFFER_SIZE : 1);
  for (int index = 0; index < ROWS; index++)
    rows[index] = memset(malloc(1000), 1, 1000);
  for (int index = 0; index < ROWS; index++)
    if (index % 100 != 99)
      free(rows[index]);
  memset(mmap(NULL, 8 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1,
         8 << 20);
}
