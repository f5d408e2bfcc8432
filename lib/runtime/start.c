#include "runtime/start.h"

#include "base/bytes.h"
#include "base/print.h"
#include "loader/loadable.h"
#include "loader/modules.h"
#include "loader/next_symbol.h"
#include "os/mapping.h"
#include "os/memory_limits.h"
#include "os/process.h"
#include "os/system_call.h"
#include "recorder/mappings.h"
#include "recorder/pins.h"
#include "recorder/pools.h"
#include "recorder/recorder.h"
#include "runtime/arguments.h"
#include "runtime/collector_client.h"
#include "runtime/dead_stack.h"
#include "runtime/dump.h"
#include "runtime/exit_handlers.h"
#include "runtime/leak_scan.h"
#include "runtime/limit_checks.h"
#include "runtime/missed_calls.h"
#include "runtime/missing_processes.h"
#include "runtime/options.h"
#include "runtime/output.h"
#include "runtime/peak_inspection.h"
#include "runtime/periodic.h"
#include "runtime/process_info.h"
#include "runtime/rss_polls.h"
#include "runtime/side_stack.h"
#include "runtime/signal_stack.h"
#include "runtime/signals.h"

#include <pthread.h>
#include <stdlib.h>

struct mp_program mp_program;
bool mp_runtime_started;
static int owner_process;
static bool is_child;
static struct mp_arena arena;

bool mp_runtime_owns_process(void) {
  mp_current_ledger();
  return owner_process == mp_process_id();
}

bool mp_runtime_is_child(void) { return is_child; }

static void require(bool succeeded) {
  if (!succeeded)
    MP_SYSTEM(exit_group, 1);
}

static bool addresses_fit(void) {
  const unsigned bits = mp_process_address_bits();
  if (bits > MP_ADDRESS_BITS)
    mp_error("this kernel gives every process addresses of %d bits, and a profile has room for %d; "
             "use one that does so only on request",
             (int)bits, MP_ADDRESS_BITS);
  return bits <= MP_ADDRESS_BITS;
}

static bool may_use_collector(void) {
  return mp_forks_are_noticed && mp_output_prefix() && !mp_options.print_text &&
         !*mp_text_find(mp_options.log_suffix, '/') && (mp_options.follow_children || !is_child);
}

static struct mp_ledger *open_ledger_for_options(void *shared, const struct mp_ledger *parent,
                                                 enum mp_counting counting) {
  struct mp_ledger *ledger = mp_ledger_open(shared, parent, counting);
  if (ledger && mp_options.sample_interval)
    ledger->spared_root_bits = MP_ROOT_BITS_SPARED_BY_SAMPLING;
  return ledger;
}

// Gets a ledger from the collector if possible, or else makes a private one. This decides who
// writes the profile. `parent` is NULL at start-up. Returns NULL when out of memory.
static struct mp_ledger *open_ledger(const struct mp_ledger *parent) {
  const char *infix = NULL;
  mp_collector_leave();
  void *shared = may_use_collector() ? mp_collector_fetch_ledger(mp_output_prefix(), &infix) : NULL;
  struct mp_ledger *ledger =
      open_ledger_for_options(shared, parent, mp_counting_in(mp_counting_flags()));
  const uint64_t parent_identity = mp_process_identity;
  mp_process_identity = mp_process_make_identity();
  mp_missing_after_fork(parent_identity, mp_process_identity);
  if (!ledger) {
    mp_collector_leave();
    return NULL;
  }
  if (shared)
    mp_append(ledger->view.header->file_infix, NAME_MAX + 1, "%s", infix);
  mp_describe_process(ledger);
  return ledger;
}

static void renew(void *unused) {
  (void)unused;
  mp_map_after_fork();
  mp_limits_after_fork();
  bool is_in_use;
  struct mp_ledger *parent = mp_threads_after_fork(&is_in_use);
  if (parent && is_in_use)
    mp_ledger_map_placeholder(parent);
  owner_process = mp_process_id();
  is_child = true;
  mp_program.store->after_fork();
  mp_clock_after_jump(0);
  mp_dump_after_fork();
  mp_output_after_fork();
  mp_periodic_reset();
  mp_rss_polls_after_fork();
  mp_pools_after_fork();
  mp_mappings_after_fork();
  struct mp_ledger *ledger = parent ? open_ledger(parent) : NULL;
  if (ledger)
    mp_extents_inherit(ledger);
  mp_threads_use(ledger);
  mp_signals_after_fork(ledger);
  if (parent && !is_in_use)
    mp_unmap(parent, sizeof *parent);
}

static void renew_in_child(void) { mp_call_on_side_stack(renew, NULL); }

void mp_runtime_before_fork(void) {
  if (mp_runtime_started && mp_current_ledger())
    mp_extents_before_fork(mp_current_ledger());
  mp_missing_prepare();
}

// The child connects to the collector now and not at its first allocation, since by then it may
// have changed its user or entered a sandbox.
void mp_runtime_after_fork(void) {
  if (!mp_runtime_started)
    return;
  if (!mp_forks_are_noticed)
    mp_wiped = (struct mp_wiped_page){0};
  mp_current_ledger();
}

static void apply_limits(void) {
  mp_recorder_settings.depth_limit = mp_max((size_t)mp_options.malloc_context_size, 1);
  mp_recorder_settings.stack_limit = (size_t)mp_options.stack_limit;
}

// Runs on a thread that has allocated, as it ends.
static void end_thread(struct mp_thread *self) {
  mp_signal_stack_remove(self);
  mp_dead_stack_clear_all();
}

static void start_recording(void) {
  require(!mp_program.start_store || mp_program.start_store());
  mp_recorder_settings = (struct mp_recorder_settings){.store = mp_program.store,
                                                       .on_thread_start = mp_signal_stack_install,
                                                       .on_thread_end = end_thread,
                                                       .on_due = mp_periodic_work,
                                                       .on_waking = mp_periodic_timeline,
                                                       .on_fork = renew_in_child};
  if (mp_options.inspect_peak && !mp_options.sample_interval && !mp_program.is_attached)
    mp_recorder_settings.on_fall = mp_inspect_at_fall;
  apply_limits();
  mp_modules_start(&arena);
  mp_rule_caches_start();
  mp_stack_probes_start();
  mp_threads_start();
  mp_signal_set mask = mp_signals_block(MP_ALL_SIGNALS);
  mp_threads_use(open_ledger(NULL));
  mp_signals_restore(mask);
  mp_runtime_started = true;
}

static void configure(const char *defaults) {
  require(mp_options_load(defaults, &arena));
  if (!mp_next_symbol("malloc"))
    mp_warning("libc was loaded before the shared runtime, so allocations are not seen; link the "
               "program with it too, or put it in LD_PRELOAD");
  mp_malloc_is_foreign = !mp_is_unrecorded_code((uintptr_t)mp_first_symbol("malloc"));
  if (mp_options.help)
    mp_options_print_help();
  if (mp_options.sample_interval && mp_program.is_linked)
    mp_warning("sample_interval is for the preload runtime; this program records every block");
  if (mp_program.histograms && mp_options.raw_version &&
      mp_options.raw_version < MEMPROF_RAW_VERSION_HISTOGRAMS)
    mp_warning("raw_version=%ld has no room for histograms", mp_options.raw_version);
  if (mp_options.decorate_proc_maps) {
    mp_map_use_named_files();
    require(mp_runtime_started || !mp_program.prepare_store || mp_program.prepare_store());
  }
  const char *prefix = *mp_options.log_path ? mp_options.log_path : mp_program.profile_prefix;
  require(mp_output_choose(prefix ? prefix : "memprof.profraw"));
  mp_periodic_reset();
  apply_limits();
  if (mp_current_ledger()) // Recording has already begun.
    mp_describe_process(mp_current_ledger());
}

// Under `memprof run`, a rebuilt program has the preload runtime too, which stays dormant.
static bool is_our_library(const struct mp_module *module) {
  return module != mp_modules_first() &&
         (mp_range_holds(module->extent, (uintptr_t)&arena) ||
          (module->path && mp_text_equal(mp_path_base_name(module->path), MP_PRELOAD_LIBRARY)));
}

// Records each module's .bss as static data. It has no file, and the kernel may merge it with a
// neighbouring mapping, so the memory map alone cannot identify it.
static void add_extents_of_modules(void) {
  for (const struct mp_module *module = mp_modules_first(); module;
       module = mp_module_next(module)) {
    for (const Elf64_Phdr *header = module->headers;
         header < module->headers + module->header_count; header++) {
      const uintptr_t start = module->bias + header->p_vaddr,
                      zeros = mp_round_up(start + header->p_filesz, MP_PAGE_SIZE);
      if (header->p_type == PT_LOAD && zeros < start + header->p_memsz)
        mp_mapping_add((struct mp_range){zeros, start + header->p_memsz - zeros}, MEMPROF_IN_STATIC,
                       NULL);
    }
    if (is_our_library(module)) {
      mp_mapping_add(module->extent, MEMPROF_IN_PROFILER, NULL);
      mp_limits_note_mapped(module->extent.size);
      mp_limits_make_room(0);
    }
  }
}

static void finish_start(void *unused) {
  (void)unused;
  mp_clock_start();
  mp_arguments_find(&arena);
  require(!mp_program.prepare_store || mp_program.prepare_store());
  configure(mp_program.default_options ? mp_program.default_options() : NULL);
  if (!mp_runtime_started)
    start_recording();

  owner_process = mp_process_id();
  pthread_atfork(mp_runtime_before_fork, mp_dump_after_fork_in_parent, mp_runtime_after_fork);
  mp_exit_handlers_start(mp_next_symbol("malloc")); // Or we were loaded after libc.
  mp_signals_start();
  mp_thread_leave(mp_thread_enter_slow(MP_TO_ALLOCATE)); // For the main thread's signal stack.
  add_extents_of_modules();
  mp_leak_scan_start();
  mp_pins_start(mp_program.is_over_glibc);
  mp_map_end_start_up();
}

void mp_runtime_start(const struct mp_program *program) {
  static bool begun;
  if (begun) {
    // The program's function for default options has allocated, before those are known.
    if (!mp_runtime_started)
      start_recording();
    return;
  }
  begun = true;
  mp_program = *program;
  mp_bytes_use_libc();
  mp_process_start();
  require(addresses_fit());
  mp_sandbox_start();
  mp_collector_find();
  mp_limits_start();
  mp_call_on_side_stack(finish_start, NULL);
}

static void (*collector_gone_callback)(void);

static void periodic_when_attached(unsigned reasons, uint64_t now, uint64_t heap_size) {
  (void)reasons;
  if (!mp_collector_is_running()) {
    collector_gone_callback();
    return;
  }
  mp_periodic_timeline(now, heap_size);
  mp_limit_checks_work(now, heap_size);
}

bool mp_runtime_attach(const struct mp_program *program, void *shared_granule,
                       void (*on_collector_gone)(void)) {
  mp_program = *program;
  collector_gone_callback = on_collector_gone;
  mp_bytes_use_libc();
  mp_process_start();
  mp_clock_avoid_counter(); // Any thread may have forbidden it, and we would not know.
  mp_clock_start();
  mp_recorder_settings = (struct mp_recorder_settings){.store = mp_program.store,
                                                       .on_due = periodic_when_attached,
                                                       .on_waking = mp_periodic_timeline};
  apply_limits();
  mp_modules_start(&arena);
  mp_rule_caches_start();
  mp_threads_start();
  struct mp_ledger *ledger = mp_forks_are_noticed
                                 ? open_ledger_for_options(shared_granule, NULL, MP_COUNTS_NOTHING)
                                 : NULL;
  mp_process_identity = mp_process_make_identity();
  if (ledger)
    mp_describe_process(ledger);
  mp_threads_use(ledger);
  mp_runtime_started = ledger;
  return ledger;
}
