// Code gets the owner that its address has now, and a module the path that it was loaded by.
//
// RUN: mkdir plugins elsewhere && %cc -w %s -o program
// RUN: plugin() { clang-%{llvm} -g -fPIC -shared -DSIZE=$1 $3 %inputs/plugin.c -o plugins/$2; }
// RUN: plugin 1251 a.so && %run ./program generated
// RUN: %sites count,cut,stack memprof.profraw.* | FileCheck %s --check-prefix=GENERATED
// GENERATED: <1251> count=2 cut=0 stack=plugin<call<main<_start;
// GENERATED: <1253> count=2 cut=2 stack=;
//
// RUN: rm memprof.profraw.* && %run ./program relative
// RUN: %sites stack memprof.profraw.* | grep "<1251> stack=plugin<"
//
// Without build ids, one file replaces another of the same shape under the same name.
// RUN: plugin 1255 a.so -Wl,--build-id=none && plugin 1257 b.so -Wl,--build-id=none
// RUN: rm memprof.profraw.* && sleep 0.02 && %run ./program replaced
// RUN: memprof report memprof.profraw.* --by bytes --top 0 --module a.so | FileCheck %s --check-prefix=REPLACED
// REPLACED: plugin at {{.*}}plugin.c:3 (1 block)
// REPLACED: a.so+0x{{[0-9a-f]+}} (1 block)
// REPLACED: a.so has no build id and has changed since it ran
//
// Program headers that a rewriting tool has moved to the end of the file.
// RUN: plugin 1251 a.so && %python %S/Inputs/move_headers.py plugins/a.so
// RUN: rm memprof.profraw.* && %run ./program relative
// RUN: %sites cut,stack memprof.profraw.* | grep "<1251> cut=0 stack=plugin<call<main<_start;"

#define _GNU_SOURCE
#include "../Inputs/expect.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

// Returns where the plugin's call of malloc returns to.
NOINLINE static char *call(const char *path, const char *next_folder) {
  void *plugin = dlopen(path, RTLD_NOW);
  char *function = dlsym(plugin, "plugin");
  EXPECT(function && !chdir(next_folder));
  char *after_call = after_first_call(function);
  ((void (*)(void))function)();
  EXPECT(!dlclose(plugin));
  return after_call;
}

NOINLINE static void generate_at(char *after_call) {
  char *pages = (char *)((size_t)after_call / PAGE * PAGE - PAGE);
  EXPECT(mmap(pages, 2 * PAGE, PROT_READ | PROT_WRITE | PROT_EXEC,
              MAP_PRIVATE | MAP_ANON | MAP_FIXED_NOREPLACE, -1, 0) == pages);
  void *code = place_code(after_call - FRAMELESS_RETURN, FRAMELESS_CODE, sizeof FRAMELESS_CODE);
  free(((void *(*)(size_t, void *))code)(1253, malloc));
  EXPECT(!munmap(pages, 2 * PAGE));
}

int main(int count, char **arguments) {
  for (volatile int round = 0; IS("generated") && round < 2; round++)
    generate_at(call("plugins/a.so", "."));
  if (IS("relative"))
    EXPECT(!chdir("plugins") && call("./a.so", "../elsewhere"));
  for (volatile int round = 0; IS("replaced") && round < 2; round++) {
    call("plugins/a.so", ".");
    usleep(20000), rename("plugins/b.so", "plugins/a.so"), usleep(20000);
  }
  return 0;
}
