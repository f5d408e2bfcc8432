// A seccomp filter is run before the kernel has judged it, so it may be anything.

#include "os/sandbox.h"
#include "os/mapping.h"

#include <linux/filter.h>
#include <stdlib.h>
#include <sys/syscall.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  const struct sock_fprog program = {(unsigned short)(size / sizeof(struct sock_filter)),
                                     (struct sock_filter *)data};
  struct mp_filter *filter = mp_sandbox_add(&program);
  if (!mp_sandbox_allows(SYS_exit_group, (const long[6]){1, 2, 3, 4, 5, 6}))
    abort();
  mp_filters = NULL;
  if (filter)
    mp_unmap(filter, size);
  return 0;
}
