#include "os/system_call.h"

long mp_system_call(long number, long first, long second, long third, long fourth, long fifth,
                    long sixth) {
  const long arguments[] = {first, second, third, fourth, fifth, sixth};
  if (MP_UNLIKELY(MP_LOAD(mp_filters)) && !mp_sandbox_allows(number, arguments))
    return -ENOSYS;
  return mp_enter_kernel(number, arguments);
}
