// What the test programs share.
#pragma once

#include "../../lib/os/newer_kernels.h"
#include "processor.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define EXPECT(condition)                                                                          \
  ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(99)))

#define PAGE sysconf(_SC_PAGESIZE)

#define NOINLINE __attribute__((noinline))

// Keeps the optimiser from removing an allocation, or turning the call before into a jump.
#define KEEP(pointer)                                                                              \
  (__extension__({                                                                                 \
    __typeof__(pointer) kept_ = (pointer);                                                         \
    __asm__ volatile("" : "+r"(kept_) : : "memory");                                               \
    kept_;                                                                                         \
  }))

// One block, from a call site of its own.
#define BLIP(size) (free(KEEP(malloc(size))), (void)KEEP(0))

#define IS(text) (count > 1 && !strcmp(arguments[1], text))

static inline void touch(void *block, size_t offset, int times) {
  for (int time = 0; time < times; time++)
    ((volatile char *)block)[offset] = 1;
}

static inline long resident_mib(void) {
  char line[100] = "";
  FILE *file = fopen("/proc/self/statm", "r");
  EXPECT(file && fgets(line, sizeof line, file) && !fclose(file));
  return strtol(line + strcspn(line, " "), NULL, 10) * sysconf(_SC_PAGESIZE) >> 20;
}

#ifdef __cplusplus
extern "C"
#endif
    int __memprof_profile_dump(void) __attribute__((weak));
