// Interposes the functions through which a program would see or replace the runtime's signal
// handlers and alternate signal stack.

#include "base/bytes.h"
#include "loader/next_symbol.h"
#include "runtime/signal_stack.h"
#include "runtime/signals.h"

// The kernel fills only the first word of the old action's mask. glibc copies the rest from its
// uninitialised stack, and stale pointers there would hide leaks.
MP_INTERPOSER int sigaction(int number, const struct sigaction *action, struct sigaction *old) {
  int result = MP_NEXT(sigaction)(number, action, old);
  if (!result && old) {
    mp_fill((char *)&old->sa_mask + sizeof(uint64_t), 0, sizeof old->sa_mask - sizeof(uint64_t));
    mp_signals_disguise(number, old);
  }
  if (!result && action)
    mp_signals_adopt(number);
  return result;
}

typedef sighandler_t handler_setter(int number, sighandler_t handler);

MP_UNRECORDED static sighandler_t set_handler(handler_setter *next, int number,
                                              sighandler_t handler) {
  struct sigaction old = {.sa_handler = next(number, handler)};
  if (old.sa_handler != SIG_ERR) {
    mp_signals_disguise(number, &old);
    mp_signals_adopt(number);
  }
  return old.sa_handler;
}

#define DEFINE_SETTER(name)                                                                        \
  MP_INTERPOSER handler_setter interposed_##name __asm__(#name);                                   \
  sighandler_t interposed_##name(int number, sighandler_t handler) {                               \
    return set_handler(MP_NEXT_AS(handler_setter *, #name), number, handler);                      \
  }
DEFINE_SETTER(signal)
DEFINE_SETTER(bsd_signal)
DEFINE_SETTER(ssignal)
DEFINE_SETTER(sysv_signal)
DEFINE_SETTER(__sysv_signal)
DEFINE_SETTER(sigset)

MP_INTERPOSER int sigaltstack(const stack_t *stack, stack_t *old) {
  return mp_signal_stack_change(stack, old);
}
