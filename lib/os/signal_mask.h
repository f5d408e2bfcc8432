// The calling thread's signal mask, in the kernel's own form.
#pragma once

#include "os/system_call.h"

#include <signal.h>

typedef uint64_t mp_signal_set;
#define MP_ALL_SIGNALS UINT64_MAX

static inline mp_signal_set mp_signal_bit(int number) { return (mp_signal_set)1 << (number - 1); }

// Returns the mask to restore.
static inline mp_signal_set mp_signals_block(mp_signal_set signals) {
  mp_signal_set previous = 0;
  MP_SYSTEM(rt_sigprocmask, SIG_BLOCK, &signals, &previous, sizeof signals);
  return previous;
}

static inline void mp_signals_restore(mp_signal_set mask) {
  MP_SYSTEM(rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof mask);
}
