// mp_hook_enter() and mp_hook_leave() bracket all the work of a hook. The attached runtime uses
// them to count calls in progress, so that the tool knows when it can detach; see
// protocol/remote_call.h. In the preload runtime they do nothing.
//
// Terms:     attached runtime: the one that `memprof attach` loads into a running process.
//            preload runtime: the one that LD_PRELOAD loads.
#pragma once

#include "recorder/thread.h"

#ifdef MP_IS_ATTACHED

#include "interpose/attached/thread_table.h"
#include "recorder/thread_name.h"

// Sets the calling thread up for the current attachment. Returns false if nothing is to be
// recorded.
bool mp_session_join(void);

MP_INLINE void mp_hook_leave(void) {
  struct mp_attached_thread *thread = mp_attached_thread();
  MP_RELEASE(thread->calls, thread->calls - 1); // The tool waits for 0.
}

// Returns false if nothing is to be recorded; do not call mp_hook_leave() then. The id is compared
// because a new thread may reuse the thread pointer of one that has ended.
MP_INLINE bool mp_hook_enter(void) {
  struct mp_attached_thread *thread = mp_attached_thread();
  thread->calls++;
  MP_SIGNAL_FENCE();
  if (MP_LIKELY(MP_ACQUIRE(mp_wiped.session) + 1 == thread->known_session &&
                thread->id == mp_thread_id()) ||
      mp_session_join())
    return true;
  mp_hook_leave();
  return false;
}

#else

MP_INLINE bool mp_hook_enter(void) { return true; }
MP_INLINE void mp_hook_leave(void) {}

#endif
