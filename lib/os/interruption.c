#include "os/interruption.h"

#include "os/call_table.h"
#include "os/system_call.h"

#include <sys/socket.h>

// A call fails with EINTR only if it has done nothing yet, except for close().
static bool has_failed_needlessly(const struct mp_system_call *call) {
  return call->number >= 0 && call->number != SYS_close && call->result == -EINTR;
}

// Whether a call with that property has transferred some bytes, and perhaps not all. The size of a
// vectored call is in the process's memory, so such a call always counts as short.
static bool may_be_short(const struct mp_system_call *call, enum mp_call_property property) {
  const struct mp_call_traits traits = mp_call_traits(call->number);
  return traits.properties & property && call->result > 0 &&
         (!traits.size || (uint64_t)call->result < call->arguments[traits.size]);
}

// Whether the finishing code can continue the call. If the call was short for another reason than
// the stop, continuing transfers nothing or more, and either is a result that it could have had.
static bool is_partly_done(const struct mp_system_call *call) {
  const struct mp_call_traits traits = mp_call_traits(call->number);
  const uint64_t *arguments = call->arguments, flags = mp_call_argument(arguments, traits.flags);
  if (!may_be_short(call, MP_FINISH))
    return false;
  if (call->number == SYS_pwritev2) // With no offset and no flags, it is writev().
    return arguments[3] == UINT64_MAX && !(uint32_t)arguments[5];
  return traits.properties & MP_INPUT
             ? (flags & (MSG_WAITALL | MSG_PEEK | MSG_OOB | MSG_ERRQUEUE)) == MSG_WAITALL
             : !(flags & MP_UNREPEATABLE_SEND);
}

// Some calls return less than was asked for even with no stop: one datagram, or what fits in a
// pipe. Continuing would join two datagrams, or wait for a reader that may be this very thread.
static bool is_short_by_design(const struct mp_system_call *call,
                               const struct mp_thread_folder *folder) {
  const int descriptor = (int)call->arguments[0];
  return call->number == SYS_recvfrom || call->number == SYS_recvmsg
             ? !mp_is_stream_socket(folder, descriptor)
             : call->number == SYS_sendfile && mp_is_pipe(folder, descriptor);
}

bool mp_interruption_has_harmed(const struct mp_system_call *call) {
  return has_failed_needlessly(call) || is_partly_done(call) || may_be_short(call, MP_REREAD);
}

bool mp_interruption_repair(struct mp_stopped_state *state, const struct mp_thread_folder *folder,
                            uintptr_t code, struct mp_finishing_frame *frame) {
  const struct mp_system_call *call = &state->call;
  if (has_failed_needlessly(call) ||
      (may_be_short(call, MP_REREAD) &&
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
