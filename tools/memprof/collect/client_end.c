// Writes a client's last profile, once its program image has ended or the recording is over.

#include "collect/client_steps.h"

#include "collect/client_idle.h"
#include "launch/child.h"
#include "protocol/run_record.h"
#include "typing/modules.h"

#include <errno.h>
#include <sys/wait.h>

// Whether the process has died of a signal for which the runtime has a handler, as it has where it
// scans for leaks. A death test may exhaust its stack or remove the handler on purpose.
static bool has_missed_handler(const struct memprof_run *run, int status) {
  return run->marking && WTERMSIG(status) != SIGKILL && WTERMSIG(status) <= SIGSYS &&
         !(run->circumstances & MEMPROF_PROCESS_IN_DEATH_TEST);
}

// Records how the program image has ended. The kernel's wait status overrides what the process has
// announced, unless it announced an exec.
static void settle_end(struct client *self, struct memprof_run *run) {
  const uint64_t peak = self->last_peak_resident_size;
  if (run->end == MEMPROF_END_EXEC)
    return;
  // A newer kernel reports the status after the parent has reaped the process, even if the zombie's
  // was not readable.
  const int status = MP_ACQUIRE(self->is_replaced) ? -1
                     : self->status < 0            ? monitor_wait_status(&self->monitor)
                                                   : self->status;
  const bool was_announced = run->end == MEMPROF_END_EXIT ||
                             (run->end == MEMPROF_END_SIGNAL && !MP_LOAD(self->is_replaced) &&
                              (status < 0 || (uint64_t)WTERMSIG(status) == run->fatal_signal));
  // A raw exec into a program without the runtime looks like a raw exit, so a process may be
  // missing. So does a death that the runtime's handlers should have announced.
  if (!was_announced && status >= 0 && (WIFEXITED(status) || has_missed_handler(run, status)) &&
      !self->is_attached && !MP_LOAD(self->ledger.header->is_exiting) &&
      !child_has_kept_image(self->monitor.folder, self->ledger.header))
    registry_add_missing(self->registry, MP_UNKNOWN_PROCESSES);
  if (!was_announced) {
    self->ledger.header->has_live_scan = false;
    self->is_peak_current = peak;
    self->monitor.peak_resident_size = MAX(self->monitor.peak_resident_size, peak);
    run->duration = self->ended;
    mp_run_withdraw_dump(run, MP_LOAD(self->is_replaced) ? MEMPROF_END_EXEC : MEMPROF_END_UNKNOWN);
  }
  if (status >= 0 && WIFSIGNALED(status))
    mp_run_set_end(run, MEMPROF_END_SIGNAL, WTERMSIG(status));
  else if (status >= 0)
    mp_run_set_end(run, MEMPROF_END_EXIT, WEXITSTATUS(status));
  if (run->fatal_signal == SIGKILL && self->limit.has_oom_kill)
    run->memory_flags |= MEMPROF_MEMORY_OOM_KILLED;
}

static void note_missing(struct client *self) {
  registry_add_missing(self->registry, (struct memprof_owed){0, (uint64_t)self->own_id});
}

// Writes the profile of a process that outlives the recording. It counts as missing if it has no
// file yet, or is starting another program.
static int write_at_release(struct client *self) {
  const uint64_t end = MP_ACQUIRE(self->ledger.header->run.end);
  if (end != MEMPROF_END_EXEC)
    client_measure(self, MP_RSS_DUMP);
  const int error = client_write_now(self, NULL, false);
  if (end == MEMPROF_END_EXEC || (!end && !self->has_file))
    note_missing(self);
  return error;
}

static int write_at_end(struct client *self, bool is_last) {
  struct memprof_run *run = &self->ledger.header->run;
  settle_end(self, run);
  if (run->end == MEMPROF_END_EXEC && !MP_ACQUIRE(self->is_replaced))
    note_missing(self);
  struct taken_snapshot *taken = shared_ledger_take(&self->ledger, false, run->duration);
  if (!taken)
    return ENOMEM;
  client_add_scan(self, taken);
  if (is_last)
    registry_list_missing(self->registry, &taken->snapshot);
  const int error = client_write_file(self, taken, false, false);
  if (is_last && !error)
    registry_forget_missing(self->registry);
  taken_snapshot_free(taken);
  return error;
}

// Writes the last profile, unless the process has done so.
static int write_last(struct client *self, bool is_last_of_run) {
  struct mp_ledger_header *header = self->ledger.header;
  registry_update_pending(self->registry, header, true);
  if (!MP_ACQUIRE(header->run.identity)) {
    if (!self->has_ended) // The process has its ledger, but has not begun to record.
      note_missing(self);
    return 0;
  }
  if (MP_LOAD(header->is_written))
    return 0;
  const int error = self->has_ended ? write_at_end(self, is_last_of_run) : write_at_release(self);
  if (error)
    note_missing(self);
  return error;
}

int client_finish(struct client *self, bool is_last_of_run) {
  const int error = write_last(self, is_last_of_run);
  client_drop_scan(self);
  mp_list_drop(&self->dump_map.regions);
  client_drop_inspection(self);
  client_drop_idle(self);
  g_clear_pointer(&self->typer, typer_free);
  return error;
}
