#include "runtime/start.h"

#include "common/bytes.h"
#include "common/mapping.h"
#include "common/modules.h"
#include "common/next_symbol.h"
#include "common/print.h"
#include "common/process.h"
#include "common/system_call.h"
#include "recorder/recorder.h"
#include "runtime/dump.h"
#include "runtime/options.h"
#include "runtime/output.h"
#include "runtime/signal_stack.h"
#include "runtime/signals.h"
#include "runtime/watch.h"

#include <pthread.h>
#include <stdlib.h>

int __cxa_atexit(void (*function)(void *), void *argument, void *module);

bool mp_runtime_started, mp_malloc_is_foreign;
static int owner_process;
static bool is_child;
static struct mp_arena arena;

bool mp_runtime_owns_process(void) { return owner_process == mp_process_id(); }
bool mp_runtime_is_child(void) { return is_child; }

static void require(bool succeeded) {
  if (!succeeded)
    MP_SYSTEM(exit_group, 1);
}

static void after_fork_in_child(void) {
  owner_process = mp_process_id();
  is_child = true;
  mp_recorder_after_fork();
  mp_dump_after_fork();
  mp_watch_reset();
}

static void dump_at_exit(void) { mp_dump(MP_DUMP_AT_EXIT, 0); }

static void dump_after_destructors(void *unused) {
  (void)unused;
  dump_at_exit();
}

// Destructors run from one exit handler, so a handler added now runs after the last of them.
__attribute__((destructor)) static void schedule_last_dump(void) {
  if (mp_runtime_started && __cxa_atexit(dump_after_destructors, NULL, NULL))
    dump_at_exit();
}

static size_t depth_limit(void) { return mp_max((size_t)mp_options.malloc_context_size, 1); }

static void start_recording(const struct mp_program *program) {
  const struct mp_store_settings store = {.histograms = program->histograms,
                                          .shadow_in_core_dumps = !mp_options.use_madv_dontdump,
                                          .shadow_huge_pages =
                                              !mp_options.no_huge_pages_for_shadow};
  require(mp_store_start(&store));
  mp_recorder_settings = (struct mp_recorder_settings){.depth_limit = depth_limit(),
                                                       .on_thread_start = mp_signal_stack_install,
                                                       .on_thread_end = mp_signal_stack_remove,
                                                       .on_tick = mp_watch_time,
                                                       .on_growth = mp_watch_growth};
  mp_modules_start(&arena);
  mp_rule_caches_start();
  mp_stack_probes_start();
  mp_threads_start();
  mp_runtime_started = true;
}

static void configure(const struct mp_program *program, const char *defaults) {
  require(mp_options_load(defaults, &arena));
  if (!mp_next_symbol("malloc"))
    mp_warning("libc was loaded before the shared runtime, so allocations are not seen; link the "
               "program with it too, or put it in LD_PRELOAD");
  mp_malloc_is_foreign = !mp_is_unrecorded_code((uintptr_t)mp_first_symbol("malloc"));
  if (mp_options.help)
    mp_options_print_help();
  if (mp_options.sample_interval && mp_store_counts_accesses)
    mp_warning("sample_interval is for the preload runtime; this program records every block");
  if (program->histograms && mp_options.raw_version &&
      mp_options.raw_version < MEMPROF_RAW_VERSION_HISTOGRAMS)
    mp_warning("raw_version=%ld has no room for histograms", mp_options.raw_version);
  if (mp_options.decorate_proc_maps) {
    mp_map_use_named_files();
    if (!mp_runtime_started)
      require(mp_store_prepare());
  }
  const char *prefix = *mp_options.log_path ? mp_options.log_path : program->profile_prefix;
  require(mp_output_choose(prefix ? prefix : "memprof.profraw"));
  mp_dump_start(program->histograms, &arena);
  mp_watch_reset();
  mp_recorder_settings.depth_limit = depth_limit(); // In case recording has already begun.
}

void mp_runtime_start(const struct mp_program *program) {
  static bool begun;
  if (begun) {
    // The program's function for default options has allocated, before those are known.
    if (!mp_runtime_started)
      start_recording(program);
    return;
  }
  begun = true;
  mp_bytes_use_libc();
  mp_clock_start();
  require(mp_store_prepare());
  configure(program, program->default_options ? program->default_options() : NULL);
  if (!mp_runtime_started)
    start_recording(program);

  owner_process = mp_process_id();
  pthread_atfork(NULL, NULL, after_fork_in_child);
  at_quick_exit(dump_at_exit);
  mp_signals_start();
  mp_thread_leave(mp_thread_enter_slow(MP_TO_ALLOCATE)); // For the main thread's signal stack.
}
