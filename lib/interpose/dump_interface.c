// The public functions that the linked and the preloaded runtime both export.

#include "loader/next_symbol.h"
#include "runtime/dump.h"
#include "runtime/start.h"
#include "runtime/statistics.h"

#include <memprof/memprof.h>

// A preload runtime does not start if a linked one is loaded after it, which then gets these calls.
#define DEFER_TO_NEXT(function, fallback)                                                          \
  do {                                                                                             \
    if (!mp_runtime_started) {                                                                     \
      __typeof__(&(function)) next = mp_next_symbol(#function);                                    \
      return next ? next() : (fallback);                                                           \
    }                                                                                              \
  } while (0)

MP_PUBLIC int __memprof_profile_dump(void) {
  DEFER_TO_NEXT(__memprof_profile_dump, 1);
  return mp_dump(MP_DUMP_ON_REQUEST, 0);
}

MP_PUBLIC void __memprof_profile_reset(void) {}

MP_PUBLIC void __memprof_print_accumulated_stats(void) {
  DEFER_TO_NEXT(__memprof_print_accumulated_stats, (void)0);
  mp_statistics_print_on_stderr(false);
}
