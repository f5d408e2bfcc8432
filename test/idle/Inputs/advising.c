// Uses memory, and then gives advice that makes the kernel forget that. One block and one mapping are
// idle.
#include <assert.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MIB = 1 << 20, COLD = 20, PAGEOUT = 21 };
#define MAP(size) mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)

int main(void) {
  char byte;
  assert(dprintf(1, "started\n%d\n", getpid()) > 0 && read(0, &byte, 1) == 1);
  memset(valloc(MIB), 1, MIB);
  memset(MAP(MIB + 4096), 1, MIB + 4096);
  const struct {
    void *start;
    int advice;
  } used[] = {{valloc(MIB + 1), MADV_DONTNEED},
              {valloc(MIB + 2), MADV_FREE},
              {valloc(MIB + 3), COLD},
              {valloc(MIB + 4), PAGEOUT},
              {MAP(MIB), MADV_DONTNEED},
              {MAP(MIB), MADV_FREE},
              {MAP(MIB), COLD},
              {MAP(MIB), PAGEOUT}};
  assert(write(1, "planted\n", 8) == 8 && !fcntl(0, F_SETFL, O_NONBLOCK));
  for (; read(0, &byte, 1) < 0; usleep(30000))
    for (size_t index = 0; index < sizeof used / sizeof *used; index++)
      madvise(memset(used[index].start, 1, MIB), MIB, used[index].advice);
  return 0;
}
