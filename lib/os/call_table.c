#include "os/call_table.h"

#include "os/newer_kernels.h"

struct mp_call_traits mp_call_traits(long number) {
  static const struct mp_call_traits table[] = {
#define MP_CALL(name, properties, size, flags, timeout, ...)                                       \
  [SYS_##name] = {properties, size, flags, timeout},
#include "os/call_table.def"
  };
  return (size_t)number < MP_COUNT(table) ? table[number] : (struct mp_call_traits){0, 0, 0, 0};
}
