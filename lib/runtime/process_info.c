#include "runtime/process_info.h"

#include "base/bytes.h"
#include "loader/unjoined_threads.h"
#include "os/process.h"
#include "protocol/run_record.h"
#include "recorder/recorder.h"
#include "runtime/arguments.h"
#include "runtime/limit_checks.h"
#include "runtime/lsan_settings.h"
#include "runtime/missed_calls.h"
#include "runtime/options.h"
#include "runtime/scan_facts.h"
#include "runtime/start.h"

#include <fcntl.h>

uint64_t mp_process_identity;
static uint64_t own_id, parent_id;

// googletest redirects stderr to a temporary file of this name before it starts the child of a
// death test, in either of its styles. That shows even in a stripped program.
static bool is_in_death_test(void) {
  static char path[PATH_MAX];
  const long size = MP_SYSTEM(readlinkat, AT_FDCWD, "/proc/self/fd/2", path, sizeof path - 1);
  path[size > 0 ? size : 0] = '\0';
  const char *name = mp_path_base_name(path);
  return mp_text_after(mp_text_after(name, "gtest_") ?: name, "captured_stream.");
}

// Records the parent's id. A forked child remembers it instead of asking the kernel, since the
// parent may have exited already. At start-up it is read from /proc, since an inherited seccomp
// filter might kill the process for getppid().
static void describe_origin(struct memprof_run *run) {
  if (mp_program.is_attached)
    return;
  if (own_id != run->process_id)
    parent_id = own_id ?: mp_process_last_status("PPid");
  own_id = run->process_id;
  run->parent_id = parent_id;
  run->circumstances = (mp_runtime_is_child() ? MEMPROF_PROCESS_FORKED : 0) |
                       (is_in_death_test() ? MEMPROF_PROCESS_IN_DEATH_TEST : 0);
}

uint64_t mp_counting_flags(void) {
  return (mp_program.is_linked ? MEMPROF_RUN_COUNTED_ACCESSES : 0) |
         (mp_program.splits_accesses ? MEMPROF_RUN_SPLIT_ACCESSES : 0);
}

void mp_describe_process(struct mp_ledger *ledger) {
  struct mp_ledger_header *header = ledger->view.header;
  struct memprof_run *run = &header->run;
  run->flags = mp_counting_flags() |
               (mp_malloc_is_foreign || mp_has_missed_calls ? MEMPROF_RUN_FOREIGN_ALLOCATOR : 0) |
               (mp_program.is_attached ? MEMPROF_RUN_ATTACHED : 0);
  mp_text_pad(run->allocator, sizeof run->allocator, mp_program.allocator_name);
  run->clock_at_start = mp_clock_origin() / 1000000;
  run->clock_date = (mp_clock_date() - mp_clock_nanoseconds()) / 1000000;
  mp_arguments_store(header, false); // No arguments yet: the program may still hide a password.
  run->process_id = (uint64_t)mp_process_id();
  describe_origin(run);
  run->sample_interval = mp_program.is_linked ? 0 : (uint64_t)mp_options.sample_interval;
  if (mp_has_switched_to_sampling)
    __atomic_fetch_or(&run->memory_flags, MEMPROF_MEMORY_SWITCHED, __ATOMIC_RELAXED);
  run->depth_limit = mp_recorder_settings.depth_limit;
  run->run_id = (uint64_t)mp_options.run_id;
  run->marking = mp_options_want_leak_scan();
  run->retention = mp_options.retainers;
  mp_run_withdraw_leak_scan(run);
  mp_scan_facts_use(ledger);
  mp_lsan_settings_store(ledger);
  header->inspections.facts = (uintptr_t)&mp_scan_facts;
  header->raw_version = mp_options.raw_version  ? (uint32_t)mp_options.raw_version
                        : mp_program.histograms ? MEMPROF_RAW_VERSION_HISTOGRAMS
                                                : MEMPROF_RAW_VERSION_BUILD_IDS;
  header->dump_interval = (uint32_t)mp_options.dump_interval;
  header->keeps_dumps = mp_options.keep_dumps;
  header->allows_checkpoints =
      mp_program.is_attached || (mp_options.checkpoints && mp_options.dump_at_exit);
  header->has_histograms = mp_program.histograms;
  header->is_child = mp_runtime_is_child();
  header->resident.flags = (mp_program.is_linked ? MEMPROF_PICTURE_OUR_ALLOCATOR : 0) |
                           (mp_program.knows_rounding ? 0 : MEMPROF_PICTURE_NO_ROUNDING);
  MP_RELEASE(run->identity, mp_process_identity);
}

// The kernel blocks a signal while its handler runs. A thread that blocks the crash signals for any
// other reason usually blocks SIGTERM too.
static bool is_in_crash_handler(mp_signal_set blocked) {
  const mp_signal_set crashes = mp_signal_bit(SIGSEGV) | mp_signal_bit(SIGBUS) |
                                mp_signal_bit(SIGFPE) | mp_signal_bit(SIGILL) |
                                mp_signal_bit(SIGABRT);
  return blocked & crashes && !(blocked & mp_signal_bit(SIGTERM));
}

void mp_describe_cause_of_end(struct memprof_run *run, const struct mp_dump *dump,
                              mp_signal_set blocked) {
  const long parent = dump->kind.end == MEMPROF_END_SIGNAL ? MP_SYSTEM(getppid) : 0;
  if (parent > 0 && (uint64_t)parent != parent_id)
    run->circumstances |= MEMPROF_PROCESS_ORPHANED;
  if (dump->reason == MP_DUMP_AT_EXIT && dump->code && is_in_crash_handler(blocked))
    run->circumstances |= MEMPROF_PROCESS_IN_CRASH_HANDLER;
}

void mp_describe_end(struct mp_ledger_header *header, const struct mp_dump *dump) {
  struct memprof_run *run = &header->run;
  mp_arguments_store(header, true);
  run->flags &= ~(uint64_t)MEMPROF_RUN_COUNTED_THREADS;
  run->flags |= mp_count_unjoined_threads(&run->unjoined_threads) ? MEMPROF_RUN_COUNTED_THREADS : 0;
  run->duration = mp_clock_read();
  mp_run_set_end(run, dump->kind.end, dump->code);
}
