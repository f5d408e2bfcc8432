#include "attach/stub.h"

#include "image/padding.h"
#include "os/interruption.h"

#include <errno.h>
#include <sys/ptrace.h>

_Static_assert(offsetof(struct stub_frame, call) == 56 && offsetof(struct stub_frame, path) == 88 &&
                   offsetof(struct stub_frame, dlerror_state) == 144 &&
                   offsetof(struct stub_frame, saved) == 160 && sizeof STUB_PATH_PREFIX == 11,
               "the stub has these numbers");

uint64_t stub_install(struct live_image *live, const struct image_module *const *modules,
                      size_t count) {
  const size_t size = (uintptr_t)stub_code_end - (uintptr_t)stub_code,
               finishing_size = (uintptr_t)mp_finishing_code_end - (uintptr_t)mp_finishing_code;
  for (size_t index = 0; index < count; index++) {
    const uint64_t room = padding_find(live, modules[index], size + finishing_size);
    if (room && image_write(&live->image, room, stub_code, size) &&
        image_write(&live->image, room + size, mp_finishing_code, finishing_size)) {
      live->finishing_code = room + size;
      return room;
    }
  }
  return 0;
}

uint64_t stub_enter(struct mp_tracee *tracee, const struct process_image *image, uint64_t stub,
                    struct stub_frame *frame) {
  struct mp_stopped_state state = tracee->stopped;
  const uint64_t all = UINT64_MAX, address = MP_STOPPED_SP(&state) - MP_RED_ZONE - sizeof *frame;
  frame->descriptor = -1;
  mp_stopped_send(&state, stub, address);
  if (ptrace(PTRACE_GETSIGMASK, tracee->id, sizeof frame->mask, &frame->mask) ||
      !stub_save_registers(tracee, frame) || !image_write(image, address, frame, sizeof *frame) ||
      !mp_tracee_set_state(tracee, &state))
    return 0;
  ptrace(PTRACE_SETSIGMASK, tracee->id, sizeof all, &all);
  return address;
}

bool stub_is_done(const struct mp_tracee *tracee, uint64_t stub) {
  return tracee->state == MP_TRACEE_AT_CALL && tracee->stopped.call.result != -ENOSYS &&
         MP_STOPPED_PC(&tracee->stopped) - stub ==
             (uintptr_t)stub_after_last_call - (uintptr_t)stub_code;
}

bool tracee_run_to_call(struct mp_tracee *tracee, int64_t deadline) {
  ptrace(PTRACE_SYSCALL, tracee->id, NULL, (void *)(intptr_t)tracee->signal);
  return mp_tracee_await_stop(tracee, deadline);
}

bool tracee_run_to_stop(struct mp_tracee *tracee, int64_t deadline) {
  ptrace(PTRACE_INTERRUPT, tracee->id, NULL, NULL);
  ptrace(PTRACE_CONT, tracee->id, NULL, NULL);
  return mp_tracee_await_stop(tracee, deadline);
}
