// A stack's histogram has all its accesses, however many scopes and thread names share the stack.
//
// RUN: %clang -O0 -mllvm -memprof-histogram -I %source/include %s -pthread -o program
// RUN: MEMPROF_OPTIONS=log_path=out/p ./program && memprof merge out -o merged
// RUN: for input in out/* merged; do %sites count,histogram $input | FileCheck %s || exit 1; done
// CHECK: <16> count=600 histogram={{.}}600, 1200
// RUN: memprof report out --scope s7 --json | %json 'totals["accesses"]' | grep -x 6

#define _GNU_SOURCE
#include "../Inputs/expect.h"

#include <memprof/scope.h>
#include <pthread.h>

int main(void) {
  for (int round = 0; round < 600; round++) {
    char name[16];
    snprintf(name, sizeof name, "s%d", round % 300);
    pthread_setname_np(pthread_self(), round < 300 ? "first" : "second");
    const memprof_scope scope = memprof_scope_begin(name);
    char *block = malloc(16);
    touch(block, 0, 1);
    touch(block, 8, 2);
    if (round % 2)
      free(block);
    memprof_scope_end(scope);
  }
  return 0;
}
