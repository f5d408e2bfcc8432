#include "runtime/opening.h"

#include "base/bytes.h"
#include "base/print.h"
#include "ledger/snapshot.h"
#include "os/clock.h"
#include "os/process.h"
#include "protocol/command.h"
#include "recorder/thread.h"
#include "runtime/circumstances.h"
#include "runtime/collector_client.h"
#include "runtime/missing_processes.h"
#include "runtime/options.h"
#include "runtime/output.h"
#include "runtime/start.h"

bool mp_malloc_is_foreign;
static bool has_missed_calls;

static uint64_t identity;

// Where the kernel put the arguments, which the environment follows.
static struct {
  const char *start, *end, *environment_end;
  char *program; // A copy of the first, for the ledgers of forks.
} arguments;

// The end of the last text in `list`.
static const char *end_of(char **list, const char *at) {
  for (; *list; list++)
    at = *list >= at ? *list + mp_text_length(*list) + 1 : at;
  return at;
}

void mp_opening_keep_command(struct mp_arena *arena) {
  char **list = mp_process_arguments();
  if (!*list)
    return;
  const size_t size = mp_text_length(*list) + 1;
  arguments.start = *list;
  arguments.environment_end = arguments.end = end_of(list, *list);
  while (*list++) {
  }
  for (; *list; list++)
    if (*list == arguments.environment_end)
      arguments.environment_end += mp_text_length(*list) + 1;
  if ((arguments.program = mp_arena_take(arena, size, 1)))
    mp_move(arguments.program, arguments.start, size);
}

static void store_command(struct mp_ledger_header *header, bool with_arguments) {
  if (!arguments.program)
    return;
  const size_t size = mp_text_length(arguments.program) + 1;
  if (!header->command_size)
    mp_command_store(header, (struct mp_argument_area){arguments.program, size, size}, false);
  mp_command_store(header,
                   (struct mp_argument_area){arguments.start,
                                             (size_t)(arguments.environment_end - arguments.start),
                                             (size_t)(arguments.end - arguments.start)},
                   with_arguments);
}

void mp_note_command(struct mp_ledger_header *header) { store_command(header, true); }

static uint64_t counting_flags(void) {
  return (mp_program.is_linked ? MEMPROF_RUN_COUNTED_ACCESSES : 0) |
         (mp_program.splits_accesses ? MEMPROF_RUN_SPLIT_ACCESSES : 0);
}

void mp_describe_process(struct mp_ledger *ledger) {
  struct mp_ledger_header *header = ledger->view.header;
  struct memprof_run *run = &header->run;
  run->flags = counting_flags() |
               (mp_malloc_is_foreign || has_missed_calls ? MEMPROF_RUN_FOREIGN_ALLOCATOR : 0) |
               (mp_program.is_attached ? MEMPROF_RUN_ATTACHED : 0);
  mp_text_pad(run->allocator, sizeof run->allocator, mp_program.allocator_name);
  run->clock_at_start = mp_clock_origin() / 1000000;
  run->clock_date = (mp_clock_date() - mp_clock_nanoseconds()) / 1000000;
  store_command(header, false); // The program has had no time to hide any.
  run->process_id = (uint64_t)mp_process_id();
  mp_circumstances_note_start(run);
  run->sample_interval = mp_program.is_linked ? 0 : (uint64_t)mp_options.sample_interval;
  run->depth_limit = mp_recorder_settings.depth_limit;
  run->run_id = (uint64_t)mp_options.run_id;
  run->marking = mp_options_want_marking();
  run->retention = mp_options.retainers;
  mp_withdraw_marking(run);
  header->raw_version = mp_options.raw_version  ? (uint32_t)mp_options.raw_version
                        : mp_program.histograms ? MEMPROF_RAW_VERSION_HISTOGRAMS
                                                : MEMPROF_RAW_VERSION_BUILD_IDS;
  header->dump_interval = (uint32_t)mp_options.dump_interval;
  header->keeps_dumps = mp_options.keep_dumps;
  header->has_histograms = mp_program.histograms;
  header->is_child = mp_runtime_is_child();
  header->resident.flags = (mp_program.is_linked ? MEMPROF_PICTURE_OUR_ALLOCATOR : 0) |
                           (mp_program.knows_rounding ? 0 : MEMPROF_PICTURE_NO_ROUNDING);
  MP_RELEASE(run->identity, identity);
}

static bool may_be_held(void) {
  return mp_forks_are_noticed && mp_output_prefix() && !mp_options.print_text &&
         !*mp_text_find(mp_options.log_suffix, '/') &&
         (mp_options.follow_children || !mp_runtime_is_child());
}

struct mp_ledger *mp_open_ledger(const struct mp_ledger *parent) {
  const char *infix = NULL;
  mp_collector_leave();
  void *shared = may_be_held() ? mp_collector_fetch_ledger(mp_output_prefix(), &infix) : NULL;
  struct mp_ledger *ledger = mp_ledger_open(shared, parent, mp_counting_in(counting_flags()));
  const uint64_t parent_identity = identity;
  identity = mp_process_make_identity();
  mp_missing_after_fork(parent_identity, identity);
  if (!ledger) {
    mp_collector_leave();
    return NULL;
  }
  if (shared)
    mp_append(ledger->view.header->file_infix, NAME_MAX + 1, "%s", infix);
  mp_describe_process(ledger);
  return ledger;
}

struct mp_ledger *mp_open_attached_ledger(void *shared) {
  struct mp_ledger *ledger = mp_ledger_open(shared, NULL, MP_COUNTS_NOTHING);
  identity = mp_process_make_identity();
  if (ledger)
    mp_describe_process(ledger);
  return ledger;
}

static void update_flag(void) {
  struct mp_ledger *ledger = mp_current_ledger();
  uint64_t *flags = ledger ? &ledger->view.header->run.flags : &(uint64_t){0};
  __atomic_fetch_and(flags, ~(uint64_t)MEMPROF_RUN_FOREIGN_ALLOCATOR, __ATOMIC_SEQ_CST);
  if (MP_LOAD(has_missed_calls))
    __atomic_fetch_or(flags, MEMPROF_RUN_FOREIGN_ALLOCATOR, __ATOMIC_SEQ_CST);
}

MP_COLD void mp_note_malloc_reached(void) {
  if (MP_EXCHANGE(mp_malloc_is_foreign, false))
    update_flag();
}

MP_COLD void mp_note_missed_calls(void) {
  if (!MP_LOAD(has_missed_calls) && !MP_EXCHANGE(has_missed_calls, true))
    update_flag();
}
