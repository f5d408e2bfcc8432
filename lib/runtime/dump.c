#include "runtime/dump.h"

#include "base/print.h"
#include "loader/loaded_objects.h"
#include "protocol/run_record.h"
#include "recorder/recorder.h"
#include "runtime/collector_client.h"
#include "runtime/leak_scan.h"
#include "runtime/missing_processes.h"
#include "runtime/options.h"
#include "runtime/output.h"
#include "runtime/process_info.h"
#include "runtime/rss_polls.h"
#include "runtime/side_stack.h"
#include "runtime/start.h"
#include "runtime/statistics.h"
#include "runtime/tracing_helper.h"
#include "runtime/writer.h"

#include <errno.h>
#include <time.h>
#include <ucontext.h>

// clang-format off
static const struct mp_dump_kind kinds[] = {
    //                          end                 final  certain voluntary scans_leaks
    [MP_DUMP_ON_REQUEST]     = {MEMPROF_END_NONE,   false, false,  false,    true},
    [MP_DUMP_SCHEDULED]      = {MEMPROF_END_NONE,   false, false,  false,    false},
    [MP_DUMP_BEFORE_ABORT]   = {MEMPROF_END_SIGNAL, false, false,  false,    true},
    [MP_DUMP_BEFORE_SIGNAL]  = {MEMPROF_END_SIGNAL, true,  true,   false,    true},
    [MP_DUMP_BEFORE_FAILURE] = {MEMPROF_END_EXIT,   true,  true,   false,    false},
    [MP_DUMP_BEFORE_EXEC]    = {MEMPROF_END_EXEC,   true,  false,  true,     true},
    [MP_DUMP_BEFORE_DAEMON]  = {MEMPROF_END_EXIT,   true,  false,  true,     true},
    [MP_DUMP_AT_EXIT]        = {MEMPROF_END_EXIT,   true,  true,   true,     true},
    [MP_DUMP_LEAK_CHECK]     = {MEMPROF_END_NONE,   false, false,  false,    true},
};
// clang-format on

struct mp_lock mp_dump_lock;
static int last_error;  // Guarded by the lock.
static bool has_exited; // Guarded by the lock.
static bool is_dying;   // Set by a thread with a fatal signal, for threads that are about to exit.

// The stack pointer of the code that our signal handler has interrupted, or 0.
static MP_THREAD_VARIABLE uintptr_t interrupted_stack_storage;
#define interrupted_stack MP_THIS_THREAD(interrupted_stack_storage)

mp_signal_set mp_dump_exclude(void) {
  mp_signal_set mask = mp_signals_block(MP_ALL_SIGNALS);
  mp_current_ledger();
  mp_lock_acquire(&mp_dump_lock);
  return mask;
}

void mp_dump_allow(mp_signal_set mask) {
  mp_lock_release(&mp_dump_lock);
  mp_signals_restore(mask);
}

void mp_dump_after_fork(void) {
  mp_dump_lock = (struct mp_lock){0};
  last_error = 0;
  is_dying = has_exited = false;
  mp_process_writer_after_fork();
}

void mp_dump_after_fork_in_parent(void) {
  const struct mp_ledger *ledger = mp_current_ledger();
  if (ledger && MP_LOAD(ledger->view.header->run.end) == MEMPROF_END_EXIT)
    mp_missing_await_forks();
}

static bool is_wanted(enum mp_dump_reason reason) {
  if (mp_runtime_is_child() && !mp_options.follow_children)
    return false;
  return reason == MP_DUMP_ON_REQUEST ||
         (!has_exited && (!kinds[reason].is_voluntary || mp_options.dump_at_exit));
}

// Removes from the ledger what was true only at the time of the dump, since the process continues.
static void withdraw_dump(struct mp_ledger *ledger) {
  struct mp_ledger_header *header = ledger->view.header;
  if (ledger->has_last_live_scan)
    return;
  mp_live_scan_withdraw(ledger);
  mp_missing_withdraw_list(header);
  header->is_written = 0;
  mp_run_withdraw_dump(&header->run, MEMPROF_END_NONE);
}

// The steps of a dump. It runs on a side stack, with the lock held and signals blocked.
static void run_dump(void *context) {
  struct mp_dump *dump = context;
  struct mp_ledger *ledger = dump->ledger;
  struct mp_ledger_header *header = ledger->view.header;
  // After a dump that was certain to be the last, a further dump only writes the same again.
  const bool has_ended = ledger->has_last_live_scan;

  // 1. Gather what needs no pause.
  if (dump->kind.is_voluntary)
    mp_missing_await_forks();
  dump->may_have_profile = ledger->has_recorded || dump->kind.end != MEMPROF_END_EXEC;
  if (dump->may_have_profile && !has_ended)
    mp_poll_rss_at_dump();
  if (dump->kind.is_final && dump->may_have_profile &&
      !mp_collector_suspects_filter(&header->requests))
    mp_missing_check_children(dump->kind.is_certain);

  // 2. Keep other threads out of the recorder, and complete the ledger.
  mp_threads_pause();
  dump->may_have_profile |= ledger->has_recorded; // Another thread may have allocated meanwhile.
  mp_live_scan_run(ledger, mp_program.store, dump->kind.is_certain);
  if (!has_ended && dump->kind.scans_leaks)
    mp_leak_scan_run(ledger, dump->entry, interrupted_stack, dump->reason == MP_DUMP_AT_EXIT);
  if (!has_ended) {
    mp_missing_list(header);
    mp_describe_end(header, dump);
  }

  // 3. Have the profile written. The writer resumes the threads.
  __atomic_thread_fence(__ATOMIC_SEQ_CST); // Pairs with the collector closing the liveness page.
  if (!mp_writer()->write(dump))
    mp_process_writer.write(dump);
  if (dump->kind.end == MEMPROF_END_NONE)
    withdraw_dump(ledger);
  if (dump->error && (dump->error != last_error || dump->reason != MP_DUMP_SCHEDULED))
    mp_warning("cannot write the profile to %s: %s", mp_output_name(), mp_error_text(dump->error));
  last_error = dump->error;
}

// The steps of a leak check, in the same context as run_dump().
static void run_leak_check(void *context) {
  struct mp_dump *dump = context;
  mp_poll_rss_at_dump(); // The collector then tells whether a seccomp filter may forbid the scan.
  dump->error = mp_leak_scan_check(dump->ledger, dump->entry);
}

// Without the profiler, a fatal signal would have ended the process at once. So a thread that wants
// to exit or exec meanwhile waits for that death. The wait is bounded because a debugger can
// suppress the signal.
static void yield_to_fatal_signal(void) {
  if (!MP_LOAD(is_dying))
    return;
  mp_stopped_threads_release();
  mp_dump_allow(mp_dump_exclude()); // Waits for the dying thread's dump, which may take long.
  MP_SYSTEM(nanosleep, (&(struct timespec){.tv_sec = 1}), NULL);
  MP_STORE(is_dying, false);
}

// mp_dump() is an assembly stub that saves the registers and calls this. A compiler's frame could
// have gaps with stale pointers, which would hide leaks.
int mp_dump_from(enum mp_dump_reason reason, int code, const struct mp_entry_state *entry);

__attribute__((used)) int mp_dump_from(enum mp_dump_reason reason, int code,
                                       const struct mp_entry_state *entry) {
  if (!mp_runtime_owns_process())
    return ESRCH;
  if (reason == MP_DUMP_BEFORE_SIGNAL) {
    MP_STORE(is_dying, true);
    mp_output_hurry();
  }
  if (kinds[reason].is_voluntary)
    yield_to_fatal_signal();
  mp_signal_set mask = mp_dump_exclude();
  struct mp_ledger *ledger = mp_current_ledger();
  const bool wanted = is_wanted(reason);
  struct mp_dump dump = {reason, kinds[reason], code, wanted ? ENOMEM : 0, entry, ledger, false};
  if (wanted && ledger) {
    mp_describe_cause_of_end(&ledger->view.header->run, &dump, mask);
    mp_call_on_side_stack(reason == MP_DUMP_LEAK_CHECK ? run_leak_check : run_dump, &dump);
  }
  if (!wanted && ledger && !has_exited && kinds[reason].is_voluntary)
    MP_STORE(ledger->view.header->is_written, true);
  if (reason == MP_DUMP_AT_EXIT && !has_exited) {
    has_exited = true;
    if (mp_options.atexit && !(wanted && mp_options.print_text))
      mp_statistics_print_on_stderr(true);
  }
  mp_dump_allow(mask);
  if (kinds[reason].is_voluntary)
    yield_to_fatal_signal();
  return dump.error;
}

void mp_dump_on_signal(enum mp_dump_reason reason, int number, const void *context) {
  interrupted_stack = mp_context_sp(context);
  mp_dump(reason, number);
  interrupted_stack = 0;
}

void mp_dump_take_back(void) {
  if (!mp_runtime_owns_process())
    return;
  mp_signal_set mask = mp_dump_exclude();
  mp_output_take_back();
  if (mp_current_ledger())
    withdraw_dump(mp_current_ledger());
  mp_dump_allow(mask);
}
