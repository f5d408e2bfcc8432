// Pairs of allocations whose code is the same, so that a compiler or linker keeps only one. Each
// stack allocates 1, 2, 4 ... blocks, by which the test knows it: the odd powers of two are `second`.
#include <stdio.h>
#include <stdlib.h>

struct first {
  long x, y;
};
struct second {
  long p, q;
};
void *volatile kept;

#define MAKER(type)                                                                                \
  struct type *make_##type(void) {                                                                 \
    struct type *made = calloc(1, sizeof *made);                                                   \
    if (!made)                                                                                     \
      abort();                                                                                     \
    for (int round = 0; round < 3; round++)                                                        \
      fprintf(stderr, "%p", (void *)made);                                                         \
    return kept = made;                                                                            \
  }
MAKER(first)
MAKER(second)

__attribute__((noinline)) void *make_either(int is_first) {
  if (is_first) {
    struct first *made = malloc(sizeof *made);
    kept = made;
    made->x = 1;
    return made;
  } else {
    struct second *made = malloc(sizeof *made);
    kept = made;
    made->p = 1;
    return made;
  }
}

#define REPEAT(count, call)                                                                        \
  for (volatile int round = 0; round < count; round++)                                             \
  kept = call

int main(int count, char **arguments) {
  struct first *(*volatile first)(void) = make_first;
  struct second *(*volatile second)(void) = make_second;
  REPEAT(1, first());
  REPEAT(2, second());
  REPEAT(4, make_either(count));
  REPEAT(8, make_either(!count));
}
