// The header of the ledger that the tool has given this process. Compile with -I lib -I include.
#pragma once

#include "expect.h"
#include "ledger/layout.h"

static inline struct mp_ledger_header *own_ledger(void) {
  char line[500];
  void *start = NULL;
  unsigned long offset = 1;
  FILE *maps = fopen("/proc/self/maps", "r");
  while (offset && fgets(line, sizeof line, maps))
    if (strstr(line, "memfd:memprof ledger"))
      sscanf(line, "%p-%*p %*s %lx", &start, &offset);
  fclose(maps);
  EXPECT(!offset);
  return start;
}
