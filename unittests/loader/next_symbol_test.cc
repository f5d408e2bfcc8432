#include "support.h"

#include <dlfcn.h>

extern "C" {
#include "loader/next_symbol.h"
}

// Among these are indirect functions, and ones with several versions.
TEST(NextSymbol, AgreesWithTheLoader) {
  void *libraries = dlopen("libstdc++.so.6", RTLD_NOW); // With libc, and without a sanitizer.
  for (const char *name :
       {"malloc", "memcpy", "strlen", "realpath", "sched_getaffinity", "_Znwm", "absent"})
    EXPECT_EQ(mp_next_symbol(name), dlsym(libraries, name)) << name;
}
