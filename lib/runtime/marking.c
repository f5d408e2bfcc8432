#include "runtime/marking.h"

#include "base/bytes.h"
#include "ledger/reading.h"
#include "loader/loaded_objects.h"
#include "loader/next_symbol.h"
#include "os/mapping.h"
#include "os/memory_limits.h"
#include "os/process.h"
#include "reach/losses.h"
#include "reach/retention.h"
#include "recorder/recorder.h"
#include "runtime/collector_client.h"
#include "runtime/options.h"
#include "runtime/start.h"
#include "runtime/tracing_helper.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/stat.h>

// __run_exit_handlers() has a smaller frame than this.
enum { EXIT_FRAME_WORDS = 64 };

bool mp_program_uses_slack;
size_t mp_largest_cleared;

struct job {
  struct mp_stopped_thread caller;
  struct mp_range caller_stack; // Its part of our signal stack, which is otherwise no root.
  bool has_other_threads;
  enum memprof_marking scan, retention;
  struct mp_threads threads;
  struct mp_roots roots;
  struct mp_graph graph;
};

enum { OWN_FRAMES_SIZE = 256 }; // Within what a dump uses before it moves to a side stack.

static struct mp_range libc_extent, exit_function;

void mp_marking_start(void) {
  const struct mp_loaded_object libc = mp_loaded_libc();
  const Elf64_Sym *symbol = libc.map ? mp_symbol_entry_in(libc.map, "exit") : NULL;
  mp_roots_start();
  libc_extent = libc.extent;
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

static enum memprof_marking add_caller(struct job *job) {
  struct mp_stopped_thread *thread = mp_list_add(&job->threads.threads, 1, sizeof *thread);
  if (thread)
    *thread = job->caller;
  MP_LIST_APPEND(&job->roots.list, struct mp_root, job->caller_stack, MEMPROF_HOLDER_THREAD,
                 (uint32_t)job->caller.id);
  return thread ? MEMPROF_MARKING_DONE : MEMPROF_MARKING_NO_MEMORY;
}

enum { SET_TAG_CONTROL = 55, GET_TAG_CONTROL = 56, TAG_CHECKS = 6 };

// Turns off memory tag checks, since we and the kernel read tagged memory through untagged
// pointers. Returns the setting to restore, or 0.
static long suspend_tag_checks(void) {
  const long setting =
      mp_untagged(UINTPTR_MAX) == UINTPTR_MAX ? 0 : MP_SYSTEM(prctl, GET_TAG_CONTROL);
  return setting > 0 && setting & TAG_CHECKS &&
                 !MP_SYSTEM(prctl, SET_TAG_CONTROL, setting & ~TAG_CHECKS)
             ? setting
             : 0;
}

static void scan_heap(void *context) {
  struct job *job = context;
  const long checks = suspend_tag_checks();
  enum memprof_marking outcome =
      job->has_other_threads ? mp_threads_stop(&job->threads) : MEMPROF_MARKING_DONE;
  if (outcome == MEMPROF_MARKING_DONE)
    outcome = mp_graph_list_blocks(&job->graph, mp_program.store) ? add_caller(job)
                                                                  : MEMPROF_MARKING_NO_MEMORY;
  const bool has_blocks = job->graph.own_count;
  if (outcome == MEMPROF_MARKING_DONE && has_blocks)
    outcome = mp_roots_find(&job->roots, &job->graph);
  if (outcome == MEMPROF_MARKING_DONE && has_blocks && mp_options.retainers)
    mp_graph_link(&job->graph);
  if (outcome == MEMPROF_MARKING_DONE && has_blocks && !mp_losses_find(&job->graph, &job->roots))
    outcome = MEMPROF_MARKING_NO_MEMORY;
  job->scan = outcome;
  job->retention = outcome == MEMPROF_MARKING_DONE && has_blocks && mp_options.retainers
                       ? mp_retention_find(&job->graph, &job->roots)
                       : outcome;
  if (checks)
    MP_SYSTEM(prctl, SET_TAG_CONTROL, checks);
  mp_list_drop(&job->roots.list);
  mp_graph_drop(&job->graph);
}

// On an alternate stack, only our own handler knows how much of the real one is in use.
static void describe_caller(struct job *job, const struct mp_entry_state *entry,
                            uintptr_t interrupted) {
  stack_t alternate = {.ss_flags = 0};
  MP_SYSTEM(sigaltstack, NULL, &alternate);
  const bool is_on_alternate = (uintptr_t)entry - (uintptr_t)alternate.ss_sp < alternate.ss_size;
  job->caller = (struct mp_stopped_thread){
      .id = job->threads.caller,
      .pointer = (uintptr_t)mp_thread_pointer(),
      .stack_in_use = is_on_alternate ? mp_excess(interrupted, MP_RED_ZONE) : (uintptr_t)entry,
      .transit = mp_thread_transit};
  job->caller_stack =
      (struct mp_range){(uintptr_t)entry, is_on_alternate ? (uintptr_t)alternate.ss_sp +
                                                                alternate.ss_size - (uintptr_t)entry
                                                          : sizeof *entry};
}

// The helper has descriptors to spare, so it also gets the job if the status cannot be read.
static void run_job(struct job *job) {
  job->has_other_threads = mp_process_status("Threads") != 1;
  job->scan = job->retention = job->has_other_threads && !mp_process_has_one_thread()
                                   ? MEMPROF_MARKING_UNSTOPPED
                                   : MEMPROF_MARKING_NO_ACCESS;
  if (!job->has_other_threads) {
    scan_heap(job);
    mp_threads_release(&job->threads);
  } else if (MP_SYSTEM(newfstatat, AT_FDCWD, "/proc/thread-self", &(struct stat){.st_ino = 0}, 0)) {
    job->scan = job->retention = MEMPROF_MARKING_NO_ACCESS;
  } else {
    mp_tracing_helper_run(&job->threads, scan_heap, job);
  }
}

// Returns the outcome if it is known without a scan, and otherwise MEMPROF_MARKING_OFF.
static enum memprof_marking obstacle(const struct mp_ledger *ledger) {
  const struct mp_ledger_header *header = ledger->view.header;
  if (header->run.sample_interval)
    return MEMPROF_MARKING_SAMPLED;
  if (MP_LOAD(header->malloc.unrecorded_blocks))
    return MEMPROF_MARKING_NO_MEMORY;
  if (!MP_LOAD(ledger->has_recorded))
    return MEMPROF_MARKING_DONE;
  if (mp_thread_transit.start == MP_UNKNOWN_TRANSIT.start)
    return MEMPROF_MARKING_IN_REALLOC;
  return mp_collector_suspects_filter(&header->requests) ? MEMPROF_MARKING_NO_ACCESS
                                                         : MEMPROF_MARKING_OFF;
}

static void publish(struct memprof_run *run, enum memprof_marking scan,
                    enum memprof_marking retention) {
  MP_RELEASE(run->marking, scan);
  MP_RELEASE(run->retention, mp_options.retainers ? retention : MEMPROF_MARKING_OFF);
}

void mp_marking_run(struct mp_ledger *ledger, const struct mp_entry_state *entry,
                    uintptr_t interrupted, bool is_exiting) {
  struct mp_ledger_header *header = ledger->view.header;
  if (!header->run.marking)
    return;
  header->retainer_count = 0;
  const enum memprof_marking outcome = obstacle(ledger);
  struct job *job = outcome ? NULL : mp_map(sizeof *job, "memprof marking", MP_MAP_SPARSE);
  if (!job) {
    publish(&header->run, outcome ?: MEMPROF_MARKING_NO_MEMORY,
            outcome ?: MEMPROF_MARKING_NO_MEMORY);
    return;
  }
  job->graph.ledger = ledger;
  job->graph.usable_size = MP_LOAD(mp_program_uses_slack) ? mp_program.usable_size : NULL;
  mp_threads_prepare(&job->threads, libc_extent, is_exiting);
  job->roots = (struct mp_roots){.libc = libc_extent,
                                 .allocator = mp_program.allocator,
                                 .unused = own_frames(entry, is_exiting),
                                 .threads = &job->threads};
  describe_caller(job, entry, interrupted);
  const uint64_t peak_before = mp_process_peak_resident_size();
  MP_STORE(mp_thread_with_fixed_limits, mp_thread_pointer());
  run_job(job);
  MP_STORE(mp_thread_with_fixed_limits, NULL);
  header->resident.most_profiler += mp_excess(mp_process_peak_resident_size(), peak_before);
  publish(&header->run, job->scan, job->retention);
  mp_unmap(job, sizeof *job);
}
