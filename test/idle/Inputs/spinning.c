// Uses one small block without a pause, so that its page stays in the TLB. Another block is idle.
#include <assert.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(void) {
  char byte;
  assert(dprintf(1, "started\n%d\n", getpid()) > 0 && read(0, &byte, 1) == 1);
  volatile char *idle = malloc(1000), *busy = malloc(1001);
  *idle = *busy = 1;
  assert(write(1, "planted\n", 8) == 8 && !fcntl(0, F_SETFL, O_NONBLOCK));
  while (read(0, &byte, 1) < 0)
    for (int round = 0; round < 10000; round++)
      (void)*busy;
  return 0;
}
