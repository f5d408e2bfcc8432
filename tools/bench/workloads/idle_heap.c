// idle_heap COUNT: builds a hash table of that many blocks, 107 bytes each on average with their
// headers, so that 10 million take 1 GiB. Then it prints a line, and waits for the end of its
// input.
#include "random.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

struct entry {
  struct entry *next;
  char *value;
};

static struct entry **volatile table;

int main(int argument_count, char **arguments) {
  if (argument_count != 2)
    return 2;
  const size_t count = strtoul(arguments[1], NULL, 10) / 2;
  uint64_t state = 1;
  struct entry **buckets = table = calloc(count, sizeof(void *));
  for (size_t index = 0; index < count; index++) {
    struct entry *entry = malloc(sizeof *entry), **bucket = &buckets[next_random(&state) % count];
    const size_t size = 32 + next_random(&state) % 256;
    *entry = (struct entry){*bucket, memset(malloc(size), 'v', size)};
    *bucket = entry;
  }
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  puts("ready");
  fflush(stdout);
  return getchar() != EOF;
}
