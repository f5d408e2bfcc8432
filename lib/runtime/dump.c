#include "runtime/dump.h"

#include "common/bytes.h"
#include "common/print.h"
#include "common/process.h"
#include "common/system_call.h"
#include "common/unjoined_threads.h"
#include "recorder/snapshot.h"
#include "recorder/thread.h"
#include "runtime/options.h"
#include "runtime/output.h"
#include "runtime/start.h"
#include "runtime/statistics.h"
#include "runtime/text_profile.h"

#include <errno.h>
#include <time.h>

#define COMMAND_LIMIT (16 * MP_KIB)

static unsigned raw_version;
static char *command;
static size_t command_size;
static bool is_dying; // Set by a thread with a fatal signal, for threads that are about to exit.

// Guarded by the pause of the other threads.
static struct {
  struct mp_snapshot snapshot;
  enum mp_dump_reason reason;
  uint64_t last_size;
  uint64_t identity, sequence;
  int last_error;
  bool has_exited;
  bool is_set_aside;
} current;

// Copied now, since programs overwrite their arguments to change what ps shows.
static void keep_command(struct mp_arena *arena) {
  size_t size = 0;
  for (char **argument = mp_process_arguments(); *argument && size < COMMAND_LIMIT; argument++)
    size = mp_min(size + mp_text_length(*argument) + 1, COMMAND_LIMIT);
  command = mp_arena_take(arena, size, 1);
  for (char **argument = mp_process_arguments(); command && command_size < size; argument++) {
    size_t length = mp_min(mp_text_length(*argument), size - command_size - 1);
    mp_move(command + command_size, *argument, length);
    command_size += length + 1;
  }
}

void mp_dump_start(bool histograms, struct mp_arena *arena) {
  raw_version = histograms ? MEMPROF_RAW_VERSION_HISTOGRAMS : MEMPROF_RAW_VERSION_BUILD_IDS;
  if (mp_options.raw_version)
    raw_version = (unsigned)mp_options.raw_version;
  keep_command(arena);
}

void mp_dump_after_fork(void) {
  mp_fill(&current, 0, sizeof current);
  is_dying = false;
}

uint64_t mp_dump_last_size(void) { return MP_LOAD(current.last_size); }

static void produce(struct mp_sink *sink) {
  if (mp_options.print_text) {
    mp_text_profile_write(sink, &current.snapshot.source);
    if (mp_options.atexit && current.reason == MP_DUMP_AT_EXIT)
      mp_statistics_print(sink, true);
  } else {
    mp_raw_write(sink, &current.snapshot.source, raw_version);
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

// One empty profile fails a whole `llvm-profdata merge`. So only a program that was built for
// profiling writes one, in its first process, where the lack of a file would be a puzzle.
static bool is_worth_a_file(const struct mp_snapshot *snapshot) {
  return !snapshot->is_empty || snapshot->run.unrecorded_blocks || MP_LOAD(mp_malloc_is_foreign) ||
         (mp_store_counts_accesses && !mp_runtime_is_child() &&
          current.reason != MP_DUMP_BEFORE_EXEC);
}

static int write_snapshot(struct mp_snapshot *snapshot, int fatal_signal) {
  snapshot->source.command = command;
  snapshot->source.command_size = command_size;
  snapshot->run.fatal_signal = (uint64_t)fatal_signal;
  snapshot->run.run_id = (uint64_t)mp_options.run_id;
  snapshot->run.sample_interval =
      mp_store_counts_accesses ? 0 : (uint64_t)mp_options.sample_interval;
  current.identity = current.identity ?: mp_process_make_identity();
  snapshot->run.identity = current.identity;
  snapshot->run.sequence = ++current.sequence;
  if (mp_count_unjoined_threads(&snapshot->run.unjoined_threads))
    snapshot->run.flags |= MEMPROF_RUN_COUNTED_THREADS;
  if (MP_LOAD(mp_malloc_is_foreign))
    snapshot->run.flags |= MEMPROF_RUN_FOREIGN_ALLOCATOR;
  if (current.reason < MP_DUMP_BEFORE_DEATH)
    snapshot->run.flags |= MEMPROF_RUN_UNFINISHED;
  if (current.reason == MP_DUMP_BEFORE_EXEC)
    snapshot->run.flags |= MEMPROF_RUN_REPLACED;
  int error = mp_output_write(produce);
  if (error)
    return error;
  if (snapshot->run.unrecorded_blocks)
    mp_warning("out of memory for bookkeeping: %lu blocks of %lu bytes in all went unrecorded",
               snapshot->run.unrecorded_blocks, snapshot->run.unrecorded_bytes);
  if (mp_options.verbosity > 0)
    mp_note("wrote the profile to %s", mp_output_name());
  current.is_set_aside = current.reason == MP_DUMP_BEFORE_EXEC && !mp_output_is_stream();
  if (current.is_set_aside)
    mp_output_set_aside();
  return 0;
}

static int dump_while_paused(enum mp_dump_reason reason, int fatal_signal) {
  int error = 0;
  current.reason = reason;
  if (!mp_snapshot_take(&current.snapshot))
    error = ENOMEM;
  else if (is_worth_a_file(&current.snapshot))
    error = write_snapshot(&current.snapshot, fatal_signal);
  mp_snapshot_drop(&current.snapshot);
  if (error && (error != current.last_error || reason != MP_DUMP_AS_PRECAUTION))
    mp_warning("cannot write the profile to %s: %s", mp_output_name(), mp_error_text(error));
  current.last_error = error;
  return error;
}

// Without us the signal would have ended the process at once, so no other ending may overtake it.
// The wait is bounded because a debugger can hold the signal back.
static void yield_to_fatal_signal(void) {
  if (!MP_LOAD(is_dying))
    return;
  mp_threads_resume(mp_threads_pause()); // Its dump may take long.
  MP_SYSTEM(nanosleep, (&(struct timespec){.tv_sec = 1}), NULL);
  MP_STORE(is_dying, false);
}

void mp_dump_and_expect_death(int fatal_signal) {
  if (mp_runtime_owns_process())
    MP_STORE(is_dying, true);
  mp_dump(MP_DUMP_BEFORE_DEATH, fatal_signal);
}

int mp_dump(enum mp_dump_reason reason, int fatal_signal) {
  if (!mp_runtime_owns_process())
    return ESRCH;
  if (reason >= MP_DUMP_BEFORE_EXEC)
    yield_to_fatal_signal();
  mp_signal_set mask = mp_threads_pause();
  bool wanted = is_wanted(reason);
  int error = wanted ? dump_while_paused(reason, fatal_signal) : 0;
  if (reason == MP_DUMP_AT_EXIT && !current.has_exited) {
    current.has_exited = true;
    if (mp_options.atexit && !(wanted && mp_options.print_text))
      mp_statistics_print_on_stderr(true);
  }
  mp_threads_resume(mask);
  if (reason >= MP_DUMP_BEFORE_EXEC)
    yield_to_fatal_signal();
  return error;
}

void mp_dump_exec_failed(void) {
  if (!mp_runtime_owns_process())
    return;
  mp_signal_set mask = mp_threads_pause();
  if (current.is_set_aside)
    mp_output_take_back();
  current.is_set_aside = false;
  mp_threads_resume(mask);
}
