// A mutex on one futex word, for slow paths. A zero-initialised lock is unlocked. Not recursive.
//
// Ordering:  unlocking has release order, and locking has acquire order.
#pragma once

#include "base/compiler.h"

struct mp_lock {
  uint32_t state;
};

void mp_lock_acquire(struct mp_lock *lock);
bool mp_lock_try_acquire(struct mp_lock *lock);
void mp_lock_release(struct mp_lock *lock);

static inline bool mp_lock_is_held(const struct mp_lock *lock) { return MP_ACQUIRE(lock->state); }
