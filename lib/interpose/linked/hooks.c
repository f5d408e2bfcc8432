#include "interpose/linked/hooks.h"

typedef void malloc_hook(const volatile void *block, size_t size);
typedef void free_hook(const volatile void *block);

// The program may define these.
extern malloc_hook __sanitizer_malloc_hook __attribute__((weak));
extern free_hook __sanitizer_free_hook __attribute__((weak));
extern int __sanitizer_ignore_free_hook(const volatile void *block) __attribute__((weak));

bool mp_hooks_active;

static struct {
  malloc_hook *after_malloc;
  free_hook *before_free;
} installed[5];
static size_t installed_count;

void mp_hooks_start(void) {
  mp_hooks_active |=
      __sanitizer_malloc_hook || __sanitizer_free_hook || __sanitizer_ignore_free_hook;
}

MP_PUBLIC int __sanitizer_install_malloc_and_free_hooks(malloc_hook *after_malloc,
                                                        free_hook *before_free) {
  if (!after_malloc || !before_free || installed_count == MP_COUNT(installed))
    return 0;
  installed[installed_count].after_malloc = after_malloc;
  installed[installed_count].before_free = before_free;
  MP_RELEASE(installed_count, installed_count + 1);
  MP_STORE(mp_hooks_active, true);
  return (int)installed_count;
}

MP_UNRECORDED void mp_hooks_after_malloc(const void *block, size_t size) {
  if (__sanitizer_malloc_hook)
    __sanitizer_malloc_hook(block, size);
  for (size_t index = 0; index < MP_ACQUIRE(installed_count); index++)
    installed[index].after_malloc(block, size);
}

MP_UNRECORDED bool mp_hooks_before_free(const void *block) {
  if (__sanitizer_ignore_free_hook && __sanitizer_ignore_free_hook(block))
    return false;
  if (__sanitizer_free_hook)
    __sanitizer_free_hook(block);
  for (size_t index = 0; index < MP_ACQUIRE(installed_count); index++)
    installed[index].before_free(block);
  return true;
}
