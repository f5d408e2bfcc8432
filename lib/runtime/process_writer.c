// The process writes its own profile, and takes its own RSS samples. See writer.h.

#include "base/print.h"
#include "ledger/snapshot.h"
#include "os/mapping.h"
#include "os/process.h"
#include "recorder/recorder.h"
#include "resident/limit_schedule.h"
#include "resident/rss_sample.h"
#include "runtime/leak_scan.h"
#include "runtime/missing_processes.h"
#include "runtime/options.h"
#include "runtime/output.h"
#include "runtime/rss_polls.h"
#include "runtime/start.h"
#include "runtime/statistics.h"
#include "runtime/text_profile.h"
#include "runtime/writer.h"

#include <errno.h>
#include <fcntl.h>

#define OWN_FILES "/proc/thread-self/"

// mp_dump_lock guards these variables.
static struct mp_snapshot snapshot;
static bool is_at_exit;
static uint64_t last_size, first_reserve[128 * MP_KIB / sizeof(uint64_t)];
static void *reserve = first_reserve; // Workspace for a snapshot.
static size_t reserve_size = sizeof first_reserve;

void mp_process_writer_after_fork(void) {
  last_size = 0;
  reserve = first_reserve;
  reserve_size = sizeof first_reserve;
}

uint64_t mp_last_profile_size(void) { return MP_LOAD(last_size); }

// An unfrozen snapshot needs 8 bytes for each stack entry, which is under a sixteenth of its size.
void mp_keep_snapshot_reserve(void) {
  const struct mp_ledger *ledger = mp_current_ledger();
  const size_t needed = MP_LOAD(ledger->used) / 16 + MP_LOAD(ledger->workspace) + 16 * MP_KIB;
  if (needed <= MP_LOAD(reserve_size))
    return;
  mp_signal_set mask = mp_signals_block(MP_ALL_SIGNALS);
  if (mp_lock_try_acquire(&mp_dump_lock)) {
    void *larger = mp_map(2 * needed, "memprof reserve", 0);
    if (larger) {
      mp_unmap(reserve == first_reserve ? NULL : reserve, reserve_size);
      reserve = larger;
      MP_STORE(reserve_size, 2 * needed);
    }
    mp_lock_release(&mp_dump_lock);
  }
  mp_signals_restore(mask);
}

static void produce(struct mp_sink *sink) {
  if (mp_options.print_text)
    mp_text_profile_write(sink, &snapshot.source);
  else
    mp_raw_write(sink, &snapshot.source, snapshot.view->header->raw_version);
  if (mp_options.print_text && mp_options.atexit && is_at_exit)
    mp_statistics_print(sink, true);
  MP_STORE(last_size, mp_sink_position(sink));
}

static int write_snapshot(const struct mp_dump *dump) {
  struct mp_ledger_header *header = dump->ledger->view.header;
  snapshot.moments[snapshot.source.moment_count - 1].resident_size = mp_process_resident_size();
  if (!mp_snapshot_conclude(&snapshot))
    return 0;
  is_at_exit = dump->reason == MP_DUMP_AT_EXIT;
  if (dump->reason == MP_DUMP_SCHEDULED)
    mp_output_keep_requested(&header->last_file, &header->series);
  const int error =
      mp_output_write(produce, &header->last_file, dump->kind.end != MEMPROF_END_NONE);
  if (error)
    return error;
  header->series.is_last_requested = dump->reason == MP_DUMP_ON_REQUEST;
  if (mp_options.keep_dumps && dump->kind.end == MEMPROF_END_NONE)
    mp_output_keep(&header->series);
  if (snapshot.run.unrecorded_blocks)
    mp_warning("out of memory for bookkeeping: %lu blocks of %lu bytes in all went unrecorded",
               snapshot.run.unrecorded_blocks, snapshot.run.unrecorded_bytes);
  if (mp_options.verbosity > 0)
    mp_note("wrote the profile to %s", mp_output_name());
  mp_output_set_aside(dump->kind.end == MEMPROF_END_EXEC);
  return 0;
}

// A frozen snapshot lets the other threads resume before the file is written. Without the memory
// for one, they stay paused until the end.
static bool write_profile(struct mp_dump *dump) {
  const struct mp_ledger_view *view = &dump->ledger->view;
  mp_leak_scan_take_over(dump->ledger, dump->entry);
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
  const bool has_room = size <= reserve_size || mapped;
  if (has_room)
    mp_snapshot_take(&snapshot, view, &plan, mapped ?: reserve, mp_clock_read());
  if (plan.is_frozen)
    mp_threads_resume();
  dump->error = has_room ? write_snapshot(dump) : ENOMEM;
  if (!plan.is_frozen)
    mp_threads_resume();
  mp_unmap(mapped, size);
  struct mp_resident *resident = &view->header->resident;
  resident->most_profiler =
      mp_max(resident->most_profiler, resident->last.parts[MEMPROF_IN_PROFILER] + size);
  if (!dump->error && dump->kind.is_final) {
    MP_STORE(view->header->is_written, true);
    mp_missing_remove_self();
    if (dump->kind.is_certain)
      mp_missing_note_end_without_exec();
  }
  return true;
}

static void poll_rss(struct mp_ledger *ledger, enum mp_rss_trigger trigger) {
  static char status[MP_STATUS_CAPACITY]; // The lock in rss_polls.c guards it.
  const struct mp_resident *resident = &ledger->view.header->resident;
  if (trigger == MP_RSS_DUMP ||
      (!mp_status_read(AT_FDCWD, OWN_FILES "status", status) &&
       mp_rss_sample_is_due(resident, mp_rss_from_status(resident, status), trigger)))
    mp_rss_sample_take(&(struct mp_rss_sample_job){&ledger->view, MP_LOAD(ledger->used), AT_FDCWD,
                                                   OWN_FILES, mp_clock_read(), trigger});
}

static enum mp_limit_check check_limit(struct mp_ledger *ledger, uint64_t coming, bool is_urgent) {
  struct mp_ledger_header *header = ledger->view.header;
  const struct mp_memory_limit limit = mp_own_memory_limit("");
  (void)is_urgent;
  if (mp_is_memory_short(header, &limit, coming) &&
      mp_is_share_stale(
          header, &limit,
          mp_excess(mp_process_resident_size(), header->resident.last.parts[MEMPROF_IN_PROFILER])))
    mp_poll_rss_at_dump();
  mp_limit_check_conclude(header, &limit, coming, 0);
  return MP_CHECK_DONE;
}

const struct mp_writer mp_process_writer = {.timeline_rss = mp_process_resident_size,
                                            .check_limit = check_limit,
                                            .poll_rss = poll_rss,
                                            .write = write_profile};
