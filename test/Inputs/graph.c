// Builds the graph on its input: "N", then for each block "SITE SIZE", then "FROM SLOT TO OFFSET".
// FROM is -1 for a global.
#include "expect.h"

#define SITE(number)                                                                               \
  NOINLINE static void *site##number(size_t size) {                                                \
    return KEEP(calloc(KEEP(number * 0 + 1), size));                                               \
  }
// clang-format off
SITE(0) SITE(1) SITE(2) SITE(3) SITE(4) SITE(5) SITE(6) SITE(7)
    // clang-format on

    static void *volatile roots[200];

NOINLINE static void build(void) {
  static void *(*const sites[])(size_t) = {site0, site1, site2, site3, site4, site5, site6, site7};
  int count, site, size, from, slot, to, offset;
  EXPECT(scanf("%d", &count) == 1);
  char **blocks = calloc(count, sizeof *blocks);
  for (int index = 0; index < count && scanf("%d %d", &site, &size) == 2; index++)
    blocks[index] = sites[site](size);
  while (scanf("%d %d %d %d", &from, &slot, &to, &offset) == 4)
    (from < 0 ? roots : (void *volatile *)blocks[from])[slot] = blocks[to] + offset;
  free(blocks);
}

int main(void) {
  build();
  explicit_bzero(KEEP(__builtin_alloca(1 << 15)), 1 << 15);
  return 0;
}
