#include "runtime/leak_scan.h"

#include "base/bytes.h"
#include "base/print.h"
#include "loader/loaded_objects.h"
#include "loader/modules.h"
#include "loader/next_symbol.h"
#include "os/mapping.h"
#include "os/process.h"
#include "protocol/run_record.h"
#include "recorder/recorder.h"
#include "runtime/allocating_calls.h"
#include "runtime/collector_client.h"
#include "runtime/leak_report.h"
#include "runtime/options.h"
#include "runtime/scan_program.h"
#include "runtime/tracing_helper.h"

#include <fcntl.h>
#include <link.h>
#include <sys/stat.h>

// __run_exit_handlers() has a smaller frame than this.
enum { EXIT_FRAME_WORDS = 64 };

size_t mp_largest_cleared;

// The latest scan. The dump's lock guards it.
static struct job {
  struct mp_ledger *ledger;
  const struct mp_entry_state *entry;
  uintptr_t interrupted;
  bool is_exiting, may_ask_collector;
  bool holds_threads; // The tracing helper has stopped some, so nobody else can.
  struct mp_scan_call call;
  struct mp_scan_outcome outcome;
  struct mp_threads *threads;
} job;

enum { OWN_FRAMES_SIZE = 256 }; // Within what a dump uses before it moves to a side stack.

static struct mp_range exit_function;

void mp_leak_scan_start(void) {
  const struct mp_loaded_object libc = mp_loaded_libc();
  const Elf64_Sym *symbol = libc.map ? mp_symbol_entry_in(libc.map, "exit") : NULL;
  mp_scan_facts_start();
  if (symbol)
    exit_function = (struct mp_range){(uintptr_t)mp_libc_symbol("exit"), symbol->st_size + 1};
}

// After main() has returned, its variables show through the frame of exit's loop over handlers.
// Only the registers that the loop has saved are the program's. Our exit handlers are the only
// unrecorded code that asks for the last dump, and the loop calls them.
static size_t unused_by_exit(const struct mp_entry_state *entry) {
  const uintptr_t *frame = (const uintptr_t *)(entry + 1);
  for (size_t word = 0;
       word < EXIT_FRAME_WORDS && mp_is_unrecorded_code(mp_unsigned(entry->return_address)); word++)
    if (mp_range_holds(exit_function, mp_unsigned(frame[word])))
      return mp_excess(word * sizeof *frame, sizeof entry->saved_registers);
  return 0;
}

// The stack range of our own frames, which must not be a root: they have the address of every
// block. The scan would read them if the caller runs on a fiber whose stack lies in a thread's
// stack.
static struct mp_range own_frames(const struct mp_entry_state *entry, bool is_exiting) {
  const uintptr_t start = (uintptr_t)entry - OWN_FRAMES_SIZE;
  return (struct mp_range){start, (uintptr_t)(entry + 1) - start +
                                      (is_exiting ? unused_by_exit(entry) : 0)};
}

static struct mp_scan_outcome failure(enum memprof_marking reason) {
  return (struct mp_scan_outcome){reason, reason};
}

void mp_list_all_modules(struct mp_ledger *ledger) {
  static struct mp_arena arena;
  if (_r_debug.r_state != RT_CONSISTENT)
    return;
  for (const struct link_map *module = _r_debug.r_map; module; module = module->l_next)
    mp_module_at((uintptr_t)module->l_ld, &arena);
  mp_ledger_list_modules(ledger, &ledger->live_scan_buffer);
}

// Has the collector scan the process. Returns false if it is not there or has no access.
static bool ask_collector(void) {
  struct mp_requests *requests = &job.ledger->view.header->requests;
  if (!job.may_ask_collector || !mp_collector_scan(requests, &job.call) ||
      requests->scan_outcome == MEMPROF_MARKING_NO_ACCESS)
    return false;
  job.outcome = (struct mp_scan_outcome){requests->scan_outcome, requests->retention_outcome};
  if (job.outcome.scan == MEMPROF_MARKING_DONE)
    MP_STORE(requests->scan_in_use, requests->scans_asked);
  return true;
}

// Has the process scanned, now that no other thread runs.
static void scan_stopped(void) {
  const struct mp_threads *all = job.threads;
  job.call.are_others_stopped = true;
  job.call.threads = (uintptr_t)all->threads.items;
  job.call.thread_count = all->threads.count;
  job.call.registers = (uintptr_t)all->registers.items;
  job.call.register_count = all->registers.count;
  if (job.call.wants_retention)
    mp_list_all_modules(job.ledger);
  if (!ask_collector())
    job.outcome = mp_scan_program_run(job.ledger, all->stopper.folder, &job.call);
}

// Runs in the tracing helper.
static void stop_and_scan(void *unused) {
  (void)unused;
  job.outcome = failure(mp_threads_stop(job.threads));
  job.holds_threads = job.threads->threads.count;
  if (job.outcome.scan == MEMPROF_MARKING_DONE)
    scan_stopped();
}

// On an alternate stack, only our own handler knows how much of the real one is in use.
static void describe_caller(void) {
  const uintptr_t entry = (uintptr_t)job.entry;
  stack_t alternate = {.ss_flags = 0};
  MP_SYSTEM(sigaltstack, NULL, &alternate);
  const uintptr_t start = mp_address_of(alternate.ss_sp);
  const bool is_on_alternate = entry - start < alternate.ss_size;
  job.call = (struct mp_scan_call){
      .facts = (uintptr_t)&mp_scan_facts,
      .caller = {.id = job.threads->caller,
                 .pointer = (uintptr_t)mp_thread_pointer(),
                 .stack_in_use = is_on_alternate ? mp_excess(job.interrupted, MP_RED_ZONE) : entry,
                 .transit = mp_thread_transit,
                 .other_stack = {entry, is_on_alternate ? start + alternate.ss_size - entry
                                                        : sizeof *job.entry}},
      .unused = own_frames(job.entry, job.is_exiting),
      .wants_retention = mp_options.retainers};
  if (job.call.wants_retention)
    mp_threads_read_name(job.threads, &job.call.caller);
}

// The tracing helper's descriptors began as copies of the process's.
static int copy_descriptor(const void *stopper, int thread, int number) {
  return (void)stopper, (void)thread, (int)MP_SYSTEM(dup, number);
}

// If the process cannot stop its threads, as after setuid or chroot, the collector may be able to.
// The helper has descriptors to spare, so it also gets the job if the status cannot be read.
static void run_job(void) {
  struct mp_threads threads = {.stopper = {mp_process_id(), .copy_descriptor = copy_descriptor},
                               .memory = mp_own_words(),
                               .layout = mp_scan_facts.layout,
                               .libc = mp_scan_facts.libc,
                               .finishing_code = mp_scan_facts.finishing_code,
                               .caller = (int)MP_SYSTEM(gettid),
                               .is_process_ending = job.is_exiting};
  mp_append(threads.stopper.folder, sizeof threads.stopper.folder, "/proc/%d/",
            threads.stopper.process);
  job.threads = &threads;
  describe_caller();
  job.outcome =
      failure(mp_process_has_one_thread() ? MEMPROF_MARKING_NO_ACCESS : MEMPROF_MARKING_UNSTOPPED);
  if (mp_process_status("Threads") == 1)
    scan_stopped();
  else if (MP_SYSTEM(newfstatat, AT_FDCWD, "/proc/thread-self", &(struct stat){.st_ino = 0}, 0))
    job.outcome = failure(MEMPROF_MARKING_NO_ACCESS);
  else
    mp_tracing_helper_run(&threads, stop_and_scan, NULL);
  if (!job.call.are_others_stopped && job.outcome.scan != MEMPROF_MARKING_IN_REALLOC &&
      !job.holds_threads)
    ask_collector();
  job.threads = NULL;
}

// Returns the outcome if it is known without a scan, and otherwise MEMPROF_MARKING_OFF.
static enum memprof_marking obstacle(const struct mp_ledger *ledger) {
  const struct mp_ledger_header *header = ledger->view.header;
  if (mp_scan_obstacle(header))
    return mp_scan_obstacle(header);
  if (!MP_LOAD(ledger->has_recorded))
    return MEMPROF_MARKING_DONE;
  if (mp_thread_transit.start == MP_UNKNOWN_TRANSIT.start)
    return MEMPROF_MARKING_IN_REALLOC;
  return mp_collector_suspects_filter(&header->requests) ? MEMPROF_MARKING_NO_ACCESS
                                                         : MEMPROF_MARKING_OFF;
}

// Does the job, and records its outcome in the ledger.
static void scan_and_publish(void) {
  struct mp_ledger_header *header = job.ledger->view.header;
  MP_STORE(header->requests.scan_in_use, 0);
  header->retainer_count = 0;
  job.outcome = failure(obstacle(job.ledger));
  if (!job.outcome.scan)
    run_job();
  if (header->retainer_count || (header->requests.scan_in_use && header->requests.scan_has_rows))
    mp_allocating_calls_list(job.ledger);
  MP_RELEASE(header->run.marking, job.outcome.scan);
  MP_RELEASE(header->run.retention,
             mp_options.retainers ? job.outcome.retention : MEMPROF_MARKING_OFF);
}

void mp_leak_scan_run(struct mp_ledger *ledger, const struct mp_entry_state *entry,
                      uintptr_t interrupted, bool is_exiting) {
  if (!ledger->view.header->run.marking)
    return;
  job = (struct job){ledger, entry, interrupted, is_exiting, .may_ask_collector = true};
  scan_and_publish();
}

// The collector would keep the rows to itself, so the scan program does the job.
int mp_leak_scan_check(struct mp_ledger *ledger, const struct mp_entry_state *entry) {
  if (ledger->has_last_live_scan) // The ledger has the rows of the final profile.
    return MP_LEAKS_UNKNOWN;
  mp_threads_pause();
  job = (struct job){ledger, entry, .outcome = failure(obstacle(ledger))};
  ledger->view.header->retainer_count = 0;
  if (!job.outcome.scan)
    run_job();
  mp_threads_resume();
  if (job.outcome.scan == MEMPROF_MARKING_DONE)
    return mp_leak_report(ledger);
  mp_warning("the leak check could not scan the process");
  return MP_LEAKS_UNKNOWN;
}

// After a dump that was certain to be the last, a further one has no scan of its own to repeat.
void mp_leak_scan_take_over(struct mp_ledger *ledger, const struct mp_entry_state *entry) {
  struct mp_ledger_header *header = ledger->view.header;
  if (!header->requests.scan_in_use || header->run.marking != MEMPROF_MARKING_DONE)
    return;
  job.may_ask_collector = false;
  if (job.entry == entry)
    scan_and_publish();
  else
    mp_run_withdraw_leak_scan(&header->run);
}
