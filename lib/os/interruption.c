#include "os/interruption.h"

#include "os/system_call.h"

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

static bool waits_for_all(uint64_t flags) {
  return (flags & (MSG_WAITALL | MSG_PEEK | MSG_OOB | MSG_ERRQUEUE)) == MSG_WAITALL;
}

// A short one that the stop did not cause gets no further, or more, and either is a true result.
static bool is_partly_done(const struct mp_system_call *call) {
  const uint64_t *arguments = call->arguments, done = (uint64_t)call->result;
  if (call->result <= 0)
    return false;
  switch (call->number) {
  case SYS_write:
    return done < arguments[2];
  case SYS_sendto:
    return done < arguments[2] && !(arguments[3] & MP_UNREPEATABLE_SEND);
  case SYS_recvfrom:
    return done < arguments[2] && waits_for_all(arguments[3]);
  case SYS_sendfile:
    return done < arguments[3];
  case SYS_copy_file_range:
    return done < arguments[4];
  case SYS_writev:
    return true;
  case SYS_pwritev2: // With no offset and no flags, it is writev().
    return arguments[3] == UINT64_MAX && !(uint32_t)arguments[5];
  case SYS_sendmsg:
    return !(arguments[2] & MP_UNREPEATABLE_SEND);
  case SYS_recvmsg:
    return waits_for_all(arguments[2]);
  default:
    return false;
  }
}

// These return less than was asked for with no stop too: one datagram, or what fits in the pipe.
// Going on would join two datagrams, or wait for a reader that may be this very thread.
static bool is_short_by_design(const struct mp_system_call *call,
                               const struct mp_thread_folder *folder) {
  const int descriptor = (int)call->arguments[0];
  return call->number == SYS_recvfrom || call->number == SYS_recvmsg
             ? !mp_is_stream_socket(folder, descriptor)
             : call->number == SYS_sendfile && mp_is_pipe(folder, descriptor);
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
  if (!code || !is_partly_done(call) || is_short_by_design(call, folder))
    return false;
  *frame = (struct mp_finishing_frame){(uint64_t)state->call.result, (uint64_t)state->call.number,
                                       MP_STOPPED_FLAGS(state), MP_STOPPED_PC(state)};
  mp_stopped_send(state, code, MP_STOPPED_SP(state) - MP_RED_ZONE - sizeof *frame);
  return true;
}
