#include "common/interruption.h"

#include "common/system_call.h"

#include <sys/socket.h>

// These fail with EINTR if they have done nothing yet.
static bool has_failed_needlessly(const struct mp_system_call *call) {
  static const short calls[] = {
      MP_SYS_EPOLL_WAIT,  SYS_epoll_pwait, SYS_epoll_pwait2, SYS_rt_sigtimedwait,
      SYS_semop,          SYS_semtimedop,  SYS_accept,       SYS_accept4,
      SYS_read,           SYS_readv,       SYS_recvfrom,     SYS_recvmsg,
      SYS_recvmmsg,       SYS_write,       SYS_writev,       SYS_sendto,
      SYS_sendmsg,        SYS_sendmmsg,    SYS_io_getevents, SYS_sendfile,
      SYS_io_uring_enter, SYS_connect};
  for (size_t index = 0; call->result == -EINTR && index < MP_COUNT(calls); index++)
    if (call->number == calls[index])
      return true;
  return false;
}

// A short one that the stop did not cause gets no further, or more, and either is a true result.
static bool is_partly_done(const struct mp_system_call *call) {
  const long number = call->number;
  const uint64_t *arguments = call->arguments, done = (uint64_t)call->result;
  const bool waits_for_all =
      number == SYS_recvfrom && (arguments[3] & (MSG_WAITALL | MSG_PEEK)) == MSG_WAITALL;
  const bool has_one_buffer =
      number == SYS_write || number == SYS_sendto || (waits_for_all && !arguments[4]);
  return call->result > 0 &&
         (has_one_buffer ? done < arguments[2]
          : number == SYS_sendfile
              ? done < arguments[3]
              : number == SYS_writev ||
                    (number == SYS_sendmsg && !(arguments[2] & (MSG_ZEROCOPY | MSG_FASTOPEN))));
}

bool mp_interruption_has_harmed(const struct mp_system_call *call) {
  return has_failed_needlessly(call) || is_partly_done(call);
}

bool mp_interruption_repair(struct mp_stopped_state *state, uintptr_t code,
                            struct mp_finishing_frame *frame) {
  if (has_failed_needlessly(&state->call)) {
    mp_stopped_restart_call(state);
    return true;
  }
  if (!code || !is_partly_done(&state->call))
    return false;
  *frame = (struct mp_finishing_frame){(uint64_t)state->call.result, (uint64_t)state->call.number,
                                       MP_STOPPED_FLAGS(state), MP_STOPPED_PC(state)};
  mp_stopped_send(state, code, MP_STOPPED_SP(state) - MP_RED_ZONE - sizeof *frame);
  return true;
}
