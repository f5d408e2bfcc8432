// Allocates sizes that lie exactly halfway between two values of three digits.

#include <stdlib.h>

static void *volatile kept;

int main(void) {
  free(kept = malloc(131584)); // 128.5 KiB
  free(kept = malloc(32512));  // 31.75 KiB
  free(kept = malloc(32000));  // 31.25 KiB
  free(kept = malloc(1152));   // 1.125 KiB
}
