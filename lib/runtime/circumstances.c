#include "runtime/circumstances.h"

#include "os/process.h"
#include "runtime/start.h"

static uint64_t own_id, parent_id;

// A fork does not ask the kernel, since its parent may have exited already. Start-up reads /proc
// anyway, whereas an inherited seccomp filter might punish getppid().
void mp_circumstances_note_start(struct memprof_run *run) {
  if (mp_program.is_attached)
    return;
  if (own_id != run->process_id)
    parent_id = own_id ?: mp_process_status("PPid");
  own_id = run->process_id;
  run->parent_id = parent_id;
  run->circumstances = mp_runtime_is_child() ? MEMPROF_PROCESS_FORKED : 0;
}

// The kernel blocks a signal while its handler runs. A thread that blocks such signals for any
// other reason blocks SIGTERM too.
static bool is_in_crash_handler(mp_signal_set blocked) {
  const mp_signal_set crashes = mp_signal_bit(SIGSEGV) | mp_signal_bit(SIGBUS) |
                                mp_signal_bit(SIGFPE) | mp_signal_bit(SIGILL) |
                                mp_signal_bit(SIGABRT);
  return blocked & crashes && !(blocked & mp_signal_bit(SIGTERM));
}

void mp_circumstances_note_end(struct memprof_run *run, enum mp_dump_reason reason, int code,
                               mp_signal_set blocked) {
  const bool is_signal = reason == MP_DUMP_BEFORE_ABORT || reason == MP_DUMP_BEFORE_SIGNAL;
  const long parent = is_signal ? MP_SYSTEM(getppid) : 0;
  if (parent > 0 && (uint64_t)parent != parent_id)
    run->circumstances |= MEMPROF_PROCESS_ORPHANED;
  if (reason == MP_DUMP_AT_EXIT && code && is_in_crash_handler(blocked))
    run->circumstances |= MEMPROF_PROCESS_IN_CRASH_HANDLER;
}
