#include "base/lock.h"

#include "os/system_call.h"

#include <linux/futex.h>

enum { UNLOCKED, LOCKED, CONTENDED };
// Critical sections are short, so a brief spin usually saves the futex calls.
enum { SPINS_BEFORE_SLEEP = 100 };

bool mp_lock_try_acquire(struct mp_lock *lock) {
  uint32_t expected = UNLOCKED;
  return MP_COMPARE_EXCHANGE(lock->state, expected, LOCKED);
}

void mp_lock_acquire(struct mp_lock *lock) {
  for (int spin = 0; spin < SPINS_BEFORE_SLEEP; spin++) {
    if (!mp_lock_is_held(lock) && mp_lock_try_acquire(lock))
      return;
    mp_spin();
  }
  while (MP_EXCHANGE(lock->state, CONTENDED) != UNLOCKED)
    MP_SYSTEM(futex, &lock->state, FUTEX_WAIT_PRIVATE, CONTENDED, NULL);
}

void mp_lock_release(struct mp_lock *lock) {
  if (MP_EXCHANGE(lock->state, UNLOCKED) == CONTENDED)
    MP_SYSTEM(futex, &lock->state, FUTEX_WAKE_PRIVATE, 1);
}
