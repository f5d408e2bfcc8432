#include <stdlib.h>

__attribute__((weak)) void __lsan_ignore_object(const void *);

__attribute__((constructor)) static void excuse(void) {
  void *block = malloc(55);
  if (__lsan_ignore_object)
    __lsan_ignore_object(block);
}
