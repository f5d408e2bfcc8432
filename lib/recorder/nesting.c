#include "recorder/nesting.h"

#include "os/system_call.h"

#include <linux/futex.h>
#include <time.h>

// The lock is held for nanoseconds, so a waiter that has spun this long sleeps to let the holder
// run. A holder that takes over ten seconds has left by a signal handler's longjmp.
enum { SPINS = 200, SLEEP_NANOSECONDS = 100 * 1000, SLEEPS = 100 * 1000 };

struct mp_nesting mp_process_nesting;
uint32_t mp_process_pauses;
MP_THREAD_VARIABLE struct mp_scopes_of_thread mp_thread_scopes_storage;

// The waiter polls, so that unlocking is a plain store. Once one has given up, nobody sleeps again.
bool mp_nesting_wait(struct mp_nesting *nesting, struct mp_ledger *ledger) {
  for (size_t sleeps = 0; sleeps < SLEEPS; sleeps++) {
    for (size_t spins = 0; spins < SPINS; spins++) {
      if (!MP_LOAD(nesting->is_locked) && !MP_EXCHANGE(nesting->is_locked, true))
        return true;
      mp_spin();
    }
    if (MP_LOAD(ledger->view.header->scopes.run_flags) & MEMPROF_RUN_SCOPE_PEAKS_UNKNOWN)
      return false;
    const struct timespec timeout = {0, SLEEP_NANOSECONDS};
    MP_SYSTEM(futex, &nesting->is_locked, FUTEX_WAIT_PRIVATE, true, &timeout);
  }
  mp_scopes_set_flags(ledger, MEMPROF_RUN_SCOPE_PEAKS_UNKNOWN);
  return false;
}
