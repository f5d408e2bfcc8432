#include "common/interruption.h"

#include "common/system_call.h"

#include <sys/socket.h>

// A call fails with EINTR only if it has done nothing yet, except for close().
static bool has_failed_needlessly(const struct mp_system_call *call) {
  return call->number >= 0 && call->number != SYS_close && call->result == -EINTR;
}

// Random bytes and zeros come a page at a time, and can simply be asked for again.
static bool may_have_been_given_too_little(const struct mp_system_call *call) {
  const long number = call->number;
  const uint64_t done = (uint64_t)call->result;
  return call->result > 0 &&
         (number == SYS_getrandom ? done < call->arguments[1]
          : number == SYS_read || number == SYS_pread64
              ? done < call->arguments[2]
              : number == SYS_readv || number == SYS_preadv || number == SYS_preadv2);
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
  return has_failed_needlessly(call) || is_partly_done(call) ||
         may_have_been_given_too_little(call);
}

bool mp_interruption_repair(struct mp_stopped_state *state, const struct mp_thread_folder *folder,
                            uintptr_t code, struct mp_finishing_frame *frame) {
  const struct mp_system_call *call = &state->call;
  if (has_failed_needlessly(call) ||
      (may_have_been_given_too_little(call) &&
       (call->number == SYS_getrandom || mp_is_memory_device(folder, (int)call->arguments[0])))) {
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
