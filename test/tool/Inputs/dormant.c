// Holds one block of 4 MiB for long enough to have a series of snapshots.

#include <stdlib.h>
#include <unistd.h>

static void *volatile kept;

static void archive(void) { kept = calloc(1, 4 << 20); }

int main(void) {
  archive();
  for (int round = 0; round < 40; round++, usleep(25000))
    free(malloc(2000));
}
