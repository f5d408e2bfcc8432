// Brackets all that a hook does. A runtime that is preloaded stays, and needs nothing here. One
// that is attached follows ledger/visit.h.
#pragma once

#include "recorder/thread.h"

#ifdef MP_IS_ATTACHED

struct mp_presence {
  uint64_t calls;
  uint64_t known_session; // Its number plus 1.
};
MP_SHARED MP_THREAD_LOCAL struct mp_presence mp_thread_presence;

bool mp_session_join(void);

MP_INLINE void mp_hook_leave(void) {
  MP_RELEASE(mp_thread_presence.calls, mp_thread_presence.calls - 1); // The tool waits for 0.
}

// Returns false, having left, if nothing is to be recorded.
MP_INLINE bool mp_hook_enter(void) {
  mp_thread_presence.calls++;
  MP_SIGNAL_FENCE();
  if (MP_LIKELY(MP_ACQUIRE(mp_wiped.session) + 1 == mp_thread_presence.known_session) ||
      mp_session_join())
    return true;
  mp_hook_leave();
  return false;
}

#else

MP_INLINE bool mp_hook_enter(void) { return true; }
MP_INLINE void mp_hook_leave(void) {}

#endif
