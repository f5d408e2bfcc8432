// Leaves 7 blocks of one size from one stack, and 3 of different sizes from another.
#include <stdlib.h>

static void *volatile kept[10];

__attribute__((noinline)) static void same(int index) { kept[index] = malloc(24); }
__attribute__((noinline)) static void varied(int index) { kept[7 + index] = malloc(100 << index); }

int main(void) {
  for (int index = 0; index < 7; index++)
    same(index);
  for (int index = 0; index < 3; index++)
    varied(index);
}
