// From clang's <sanitizer/lsan_interface.h>. They are weak, so that a program's own stubs win.

#include "interpose/leak_annotations.h"

#define DEFINE(result, name, parameters, arguments)                                                \
  MP_PUBLIC __attribute__((weak)) result __lsan_##name parameters {                                \
    return mp_lsan_##name arguments;                                                               \
  }
MP_LSAN_FUNCTIONS(DEFINE)
