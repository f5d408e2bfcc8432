// The smallest runtime for instrumented code: it maps the shadow memory and records nothing.

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

uintptr_t __memprof_shadow_memory_dynamic_address;

void __memprof_init(void) {
  if (__memprof_shadow_memory_dynamic_address)
    return;
  void *shadow = mmap(NULL, (size_t)1 << 44, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (shadow == MAP_FAILED)
    abort();
  __memprof_shadow_memory_dynamic_address = (uintptr_t)shadow;
}

void __memprof_version_mismatch_check_v1(void) {}
void *__memprof_memcpy(void *to, const void *from, size_t size) { return memcpy(to, from, size); }
void *__memprof_memmove(void *to, const void *from, size_t size) { return memmove(to, from, size); }
void *__memprof_memset(void *to, int byte, size_t size) { return memset(to, byte, size); }
