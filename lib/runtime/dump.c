#include "runtime/dump.h"

#include "base/bytes.h"
#include "base/lock.h"
#include "base/print.h"
#include "ledger/snapshot.h"
#include "loader/unjoined_threads.h"
#include "os/mapping.h"
#include "os/process.h"
#include "recorder/recorder.h"
#include "runtime/circumstances.h"
#include "runtime/collector_client.h"
#include "runtime/marking.h"
#include "runtime/missing_processes.h"
#include "runtime/opening.h"
#include "runtime/options.h"
#include "runtime/output.h"
#include "runtime/rss_polls.h"
#include "runtime/side_stack.h"
#include "runtime/start.h"
#include "runtime/statistics.h"
#include "runtime/text_profile.h"
#include "runtime/tracing_helper.h"

#include <errno.h>
#include <time.h>
#include <ucontext.h>

static struct mp_lock lock;
static bool is_dying; // Set by a thread with a fatal signal, for threads that are about to exit.

static MP_THREAD_VARIABLE uintptr_t interrupted_stack_storage;
#define interrupted_stack MP_THIS_THREAD(interrupted_stack_storage)

// The lock guards all that follows.
static struct {
  enum mp_dump_reason reason;
  uint64_t last_size;
  int last_error;
  bool has_exited;
  bool is_set_aside;
} current;
static struct mp_snapshot snapshot;
static uint64_t first_reserve[128 * MP_KIB / sizeof(uint64_t)];
static void *reserve = first_reserve;
static size_t reserve_size = sizeof first_reserve;

mp_signal_set mp_dump_exclude(void) {
  mp_signal_set mask = mp_signals_block(MP_ALL_SIGNALS);
  mp_current_ledger();
  mp_lock_acquire(&lock);
  return mask;
}

void mp_dump_allow(mp_signal_set mask) {
  mp_lock_release(&lock);
  mp_signals_restore(mask);
}

// Another thread may have been changing the reserve.
void mp_dump_after_fork(void) {
  mp_fill(&current, 0, sizeof current);
  lock = (struct mp_lock){0};
  is_dying = false;
  reserve = first_reserve;
  reserve_size = sizeof first_reserve;
}

void mp_dump_after_fork_in_parent(void) {
  const struct mp_ledger *ledger = mp_current_ledger();
  if (ledger && MP_LOAD(ledger->view.header->run.end) == MEMPROF_END_EXIT)
    mp_missing_await_forks();
}

uint64_t mp_dump_last_size(void) { return MP_LOAD(current.last_size); }

void mp_dump_keep_reserve(void) {
  const struct mp_ledger *ledger = mp_current_ledger();
  const size_t needed = MP_LOAD(ledger->used) / 16 + MP_LOAD(ledger->workspace) + 16 * MP_KIB;
  if (needed <= MP_LOAD(reserve_size))
    return;
  mp_signal_set mask = mp_signals_block(MP_ALL_SIGNALS);
  if (mp_lock_try_acquire(&lock)) {
    void *larger = mp_map(2 * needed, "memprof reserve", 0);
    if (larger) {
      mp_unmap(reserve == first_reserve ? NULL : reserve, reserve_size);
      reserve = larger;
      MP_STORE(reserve_size, 2 * needed);
    }
    mp_lock_release(&lock);
  }
  mp_signals_restore(mask);
}

static void produce(struct mp_sink *sink) {
  if (mp_options.print_text) {
    mp_text_profile_write(sink, &snapshot.source);
    if (mp_options.atexit && current.reason == MP_DUMP_AT_EXIT)
      mp_statistics_print(sink, true);
  } else {
    mp_raw_write(sink, &snapshot.source, snapshot.view->header->raw_version);
  }
  MP_STORE(current.last_size, mp_sink_position(sink));
}

static bool is_wanted(enum mp_dump_reason reason) {
  if (mp_runtime_is_child() && !mp_options.follow_children)
    return false;
  if (reason == MP_DUMP_ON_REQUEST)
    return true;
  return !current.has_exited && (reason < MP_DUMP_BEFORE_EXEC || mp_options.dump_at_exit);
}

static bool is_last(enum mp_dump_reason reason) {
  return reason == MP_DUMP_BEFORE_SIGNAL || reason == MP_DUMP_BEFORE_FAILURE ||
         reason == MP_DUMP_AT_EXIT;
}

static int write_snapshot(struct mp_ledger_header *header) {
  snapshot.moments[snapshot.source.moment_count - 1].resident_size = mp_process_resident_size();
  if (!mp_snapshot_conclude(&snapshot))
    return 0;
  int error = mp_output_write(produce, &header->last_file, current.reason >= MP_DUMP_BEFORE_ABORT);
  if (error)
    return error;
  if (mp_options.keep_dumps && current.reason <= MP_DUMP_AS_PRECAUTION)
    mp_output_keep(&header->series);
  if (snapshot.run.unrecorded_blocks)
    mp_warning("out of memory for bookkeeping: %lu blocks of %lu bytes in all went unrecorded",
               snapshot.run.unrecorded_blocks, snapshot.run.unrecorded_bytes);
  if (mp_options.verbosity > 0)
    mp_note("wrote the profile to %s", mp_output_name());
  current.is_set_aside = current.reason == MP_DUMP_BEFORE_EXEC && mp_output_prefix();
  if (current.is_set_aside)
    mp_output_set_aside();
  return 0;
}

// A child that only calls exec has none, and should not wait.
static bool may_have_a_profile(const struct mp_ledger *ledger) {
  return ledger->has_recorded || current.reason != MP_DUMP_BEFORE_EXEC;
}

// These two are called with the other threads paused, and resume them.

static int write_here(struct mp_ledger *ledger) {
  const struct mp_ledger_view *view = &ledger->view;
  view->header->run.peak_resident_size = mp_process_peak_resident_size();
  struct mp_snapshot_plan plan =
      mp_snapshot_prepare(view, MP_LOAD(view->header->mapped_size),
                          mp_program.histograms || !mp_process_has_one_thread());
  size_t size = mp_snapshot_workspace_size(view, &plan);
  void *mapped = size > reserve_size ? mp_map(size, "memprof snapshot", 0) : NULL;
  if (size > reserve_size && !mapped) {
    plan.is_frozen = false;
    size = mp_snapshot_workspace_size(view, &plan);
  }
  int error = size > reserve_size && !mapped ? ENOMEM : 0;
  if (!error)
    mp_snapshot_take(&snapshot, view, &plan, mapped ?: reserve, mp_clock_read());
  if (plan.is_frozen)
    mp_threads_resume();
  error = error ?: write_snapshot(view->header);
  if (!plan.is_frozen)
    mp_threads_resume();
  mp_unmap(mapped, size);
  struct mp_resident *resident = &view->header->resident;
  resident->most_profiler =
      mp_max(resident->most_profiler, resident->last.parts[MEMPROF_IN_PROFILER] + size);
  if (!error && current.reason >= MP_DUMP_BEFORE_SIGNAL) {
    MP_STORE(view->header->is_written, true);
    mp_missing_remove_self();
    if (is_last(current.reason))
      mp_missing_note_plain_end();
  }
  return error;
}

// Returns false, with them still paused, if the tool has gone.
static bool have_tool_write(struct mp_ledger *ledger, int *error) {
  struct mp_requests *requests = &ledger->view.header->requests;
  const bool wants_file = current.reason <= MP_DUMP_AS_PRECAUTION;
  __atomic_thread_fence(__ATOMIC_SEQ_CST); // The tool lets go and then reads; this is the reverse.
  if (!mp_collector_is_running() ||
      ((wants_file || may_have_a_profile(ledger)) && !mp_collector_ask(requests, wants_file)))
    return false;
  mp_threads_resume();
  *error = !wants_file                         ? 0
           : mp_collector_await_file(requests) ? MP_LOAD(requests->error)
                                               : ETIMEDOUT;
  if (!*error && mp_options.verbosity > 0 && (wants_file || ledger->has_recorded))
    mp_note("the profile is for %s", mp_output_name());
  return true;
}

static void declare(struct mp_ledger_header *header, enum mp_dump_reason reason, int code) {
  struct memprof_run *run = &header->run;
  const bool is_signal = reason == MP_DUMP_BEFORE_ABORT || reason == MP_DUMP_BEFORE_SIGNAL;
  mp_missing_list(header);
  mp_note_command(header);
  run->flags &= ~(uint64_t)MEMPROF_RUN_COUNTED_THREADS;
  run->flags |= mp_count_unjoined_threads(&run->unjoined_threads) ? MEMPROF_RUN_COUNTED_THREADS : 0;
  run->duration = mp_clock_read();
  run->fatal_signal = is_signal ? (uint64_t)code : 0;
  run->exit_status = is_signal ? 0 : (uint8_t)code;
  MP_RELEASE(run->end, reason <= MP_DUMP_AS_PRECAUTION ? MEMPROF_END_NONE
                       : is_signal                     ? MEMPROF_END_SIGNAL
                       : reason == MP_DUMP_BEFORE_EXEC ? MEMPROF_END_EXEC
                                                       : MEMPROF_END_EXIT);
}

static void go_on(struct mp_ledger *ledger) {
  struct mp_ledger_header *header = ledger->view.header;
  if (ledger->has_last_live_scan)
    return;
  mp_live_scan_withdraw(ledger);
  mp_withdraw_marking(&header->run);
  header->run.flags &= ~(uint64_t)MEMPROF_RUN_COUNTED_THREADS;
  mp_missing_withdraw_list(header);
  header->is_written = 0;
  MP_STORE(header->run.end, MEMPROF_END_NONE);
}

// Whoever asks what a service holds may have no other way to end it.
static bool is_occasion_for_marking(enum mp_dump_reason reason, int code) {
  return reason == MP_DUMP_ON_REQUEST || reason >= MP_DUMP_BEFORE_EXEC ||
         (reason == MP_DUMP_BEFORE_SIGNAL && mp_options.retainers &&
          (code == SIGINT || code == SIGTERM));
}

static int dump_alone(struct mp_ledger *ledger, enum mp_dump_reason reason, int code,
                      const struct mp_entry_state *entry) {
  int error = 0;
  current.reason = reason;
  if (reason >= MP_DUMP_BEFORE_EXEC)
    mp_missing_await_forks();
  if (may_have_a_profile(ledger) && !ledger->has_last_live_scan)
    mp_poll_rss_at_dump();
  if (reason >= MP_DUMP_BEFORE_SIGNAL && may_have_a_profile(ledger) &&
      !mp_collector_suspects_filter(&ledger->view.header->requests))
    mp_missing_check_children(is_last(reason));
  mp_threads_pause();
  const bool has_ended = ledger->has_last_live_scan;
  mp_live_scan_run(ledger, mp_program.store, is_last(reason));
  if (!has_ended && is_occasion_for_marking(reason, code))
    mp_marking_run(ledger, entry, interrupted_stack, reason == MP_DUMP_AT_EXIT);
  if (!has_ended)
    declare(ledger->view.header, reason, code);
  if (!have_tool_write(ledger, &error))
    error = write_here(ledger);
  if (reason <= MP_DUMP_AS_PRECAUTION)
    go_on(ledger);
  if (error && (error != current.last_error || reason != MP_DUMP_AS_PRECAUTION))
    mp_warning("cannot write the profile to %s: %s", mp_output_name(), mp_error_text(error));
  current.last_error = error;
  return error;
}

struct dump_call {
  enum mp_dump_reason reason;
  int code, error;
  const struct mp_entry_state *entry;
};

static void call_dump_alone(void *context) {
  struct dump_call *call = context;
  call->error = dump_alone(mp_current_ledger(), call->reason, call->code, call->entry);
}

// Without us the signal would have ended the process at once, so no other ending may overtake it.
// The wait is bounded because a debugger can hold the signal back.
static void yield_to_fatal_signal(void) {
  if (!MP_LOAD(is_dying))
    return;
  mp_stopped_threads_release();
  mp_dump_allow(mp_dump_exclude()); // Its dump may take long.
  MP_SYSTEM(nanosleep, (&(struct timespec){.tv_sec = 1}), NULL);
  MP_STORE(is_dying, false);
}

// mp_dump() is in assembly, since a compiler's frame may have gaps in which old pointers show.
int mp_dump_from(enum mp_dump_reason reason, int code, const struct mp_entry_state *entry);

__attribute__((used)) int mp_dump_from(enum mp_dump_reason reason, int code,
                                       const struct mp_entry_state *entry) {
  if (!mp_runtime_owns_process())
    return ESRCH;
  if (reason == MP_DUMP_BEFORE_SIGNAL) {
    MP_STORE(is_dying, true);
    mp_output_hurry();
  }
  if (reason >= MP_DUMP_BEFORE_EXEC)
    yield_to_fatal_signal();
  mp_signal_set mask = mp_dump_exclude();
  struct mp_ledger *ledger = mp_current_ledger();
  const bool wanted = is_wanted(reason);
  struct dump_call call = {reason, code, wanted ? ENOMEM : 0, entry};
  if (wanted && ledger) {
    mp_circumstances_note_end(&ledger->view.header->run, reason, code, mask);
    mp_call_on_side_stack(call_dump_alone, &call);
  }
  if (!wanted && ledger && !current.has_exited && reason >= MP_DUMP_BEFORE_EXEC)
    MP_STORE(ledger->view.header->is_written, true);
  if (reason == MP_DUMP_AT_EXIT && !current.has_exited) {
    current.has_exited = true;
    if (mp_options.atexit && !(wanted && mp_options.print_text))
      mp_statistics_print_on_stderr(true);
  }
  mp_dump_allow(mask);
  if (reason >= MP_DUMP_BEFORE_EXEC)
    yield_to_fatal_signal();
  return call.error;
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
  if (current.is_set_aside)
    mp_output_take_back();
  current.is_set_aside = false;
  if (mp_current_ledger())
    go_on(mp_current_ledger());
  mp_dump_allow(mask);
}
