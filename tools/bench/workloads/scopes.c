// Begins and ends scopes: scopes KIND ROUNDS NAMES ALLOCATIONS. KIND is process, thread or none.

#include "../../../include/memprof/scope.h"

#include <stdio.h>
#include <stdlib.h>

enum { NAME_SIZE = 32 };

static void *volatile block;

int main(int count, char **arguments) {
  if (count != 5)
    return 2;
  const char kind = *arguments[1];
  const long rounds = strtol(arguments[2], NULL, 10), name_count = strtol(arguments[3], NULL, 10),
             allocations = strtol(arguments[4], NULL, 10);
  char (*names)[NAME_SIZE] = calloc((size_t)name_count, NAME_SIZE);
  for (long index = 0; index < name_count; index++)
    snprintf(names[index], NAME_SIZE, "ParserTest.Handles%ld", index);
  for (long round = 0, index = 0; round < rounds; round++) {
    const memprof_scope scope = kind == 'p'   ? memprof_scope_begin(names[index])
                                : kind == 't' ? memprof_thread_scope_begin(names[index])
                                              : 0;
    for (long made = 0; made < allocations; made++)
      free(block = malloc(40));
    memprof_scope_end(scope);
    index = index + 1 < name_count ? index + 1 : 0;
  }
  free(names);
  return 0;
}
