// Plugins that follow each other at one address stay apart, and dlopen is not disturbed.
//
// RUN: mkdir plugins && clang-%{llvm} -g -fPIC -shared -DSIZE=1201 %inputs/plugin.c -o plugins/a.so
// RUN: clang-%{llvm} -g -fPIC -shared -DSIZE=1203 %inputs/plugin.c -o plugins/b.so
// RUN: clang-%{llvm} -g -fPIC -shared -DSIZE=3205 %inputs/plugin.c -o plugins/c.so
// RUN: clang-%{llvm} -fPIC -shared -DLOADER %s -o loader.so -Wl,--enable-new-dtags,-rpath,'$ORIGIN/plugins'
// RUN: %cc %s ./loader.so -o program && %run ./program
// RUN: id() { readelf -n $1 | sed -n 's/.*Build ID: //p'; }
// RUN: %sites count,module,stack memprof.profraw.* \
// RUN:   | FileCheck %s -DA=$(id plugins/a.so) -DB=$(id plugins/b.so)
// RUN: llvm-profdata-%{llvm} show --memory memprof.profraw.* --profiled-binary $(%for-llvm program) | grep "MinSize: 1203"
// CHECK: <1201> count=20 module=[[A]] stack=plugin<main<_start;
// CHECK: <1203> count=20 module=[[B]] stack=plugin<main<_start;

#define _GNU_SOURCE
#include "../Inputs/expect.h"

#include <dlfcn.h>

void *load(const char *name, int flags);

#ifdef LOADER
void *load(const char *name, int flags) { return KEEP(dlopen(name, flags)); }
#else
int main(void) {
  const int flags[] = {RTLD_NOW, RTLD_LAZY, RTLD_NOW | RTLD_GLOBAL};
  for (int round = 0; round < 40; round++) {
    void *plugin = load(round % 2 ? "a.so" : "b.so", flags[round % 3]);
    EXPECT(plugin);
    ((void (*)(void))dlsym(plugin, "plugin"))();
    EXPECT(!dlclose(plugin));
  }
  // These two look for malloc in libc first.
  void *bound = load("c.so", RTLD_NOW | RTLD_DEEPBIND);
  void *apart = dlmopen(LM_ID_NEWLM, "plugins/b.so", RTLD_NOW);
  EXPECT(bound && apart);
  ((void (*)(void))dlsym(bound, "plugin"))();
  ((void (*)(void))dlsym(apart, "plugin"))();
  return dlclose(bound) || dlclose(apart);
}
#endif
