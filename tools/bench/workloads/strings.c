// Spends its time in libc's memory and string functions, on heap buffers from 8 bytes to 4 KiB.

#include "random.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { TEXTS = 512, LONGEST = 4096 };

int main(void) {
  static char *texts[TEXTS];
  uint64_t state = 1;
  for (int index = 0; index < TEXTS; index++) {
    size_t length = ((size_t)8 << next_random(&state) % 9) + next_random(&state) % 8;
    texts[index] = calloc(length + 1, 1);
    for (size_t at = 0; at < length; at++)
      texts[index][at] = (char)('a' + next_random(&state) % 20);
  }
  char *scratch = malloc(LONGEST + 1);
  size_t total = 0;
  for (int round = 0; round < 1200000; round++) {
    const char *text = texts[next_random(&state) % TEXTS], *other = texts[round % TEXTS];
    size_t length = strlen(text);
    memcpy(scratch, text, length + 1);
    total += (strcmp(scratch, other) > 0) + !memcmp(scratch, text, length);
    total += (strchr(text, 'z') != NULL) + (memchr(scratch, 'c', length) != NULL);
    memmove(scratch + 1, scratch, length / 2);
    memset(scratch, 'x', length / 4);
    total += strlen(scratch);
  }
  free(scratch);
  printf("%zu\n", total);
  return 0;
}
