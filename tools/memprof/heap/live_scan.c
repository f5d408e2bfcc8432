#include "heap/live_scan.h"

#include "image/tracer.h"
#include "ledger/reading.h"

#include <string.h>

struct tracer {
  struct mp_threads threads; // First, so that the stopper's callbacks can find the rest.
  struct live_scan *scan;
  enum memprof_marking outcome;
};

static int copy_descriptor(const void *stopper, int thread, int number) {
  const struct mp_stopper *images = &((const struct tracer *)stopper)->scan->live->stopper;
  return images->copy_descriptor(images, thread, number);
}

static bool read_word(void *image, uintptr_t address, uintptr_t *word) {
  return image_read(image, address, word, sizeof *word);
}

// Reads the runtime's facts, which change a little while the process runs.
static bool read_facts(struct live_scan *scan) {
  return image_read(scan->recorded.image, scan->facts, &scan->recorded.facts,
                    sizeof scan->recorded.facts);
}

// Reads the process, whose threads are stopped.
static enum memprof_marking read_stopped(struct live_scan *scan) {
  struct recorded_scan *recorded = &scan->recorded;
  enum memprof_marking outcome =
      read_facts(scan) ? MEMPROF_MARKING_DONE : MEMPROF_MARKING_NO_ACCESS;
  if (outcome == MEMPROF_MARKING_DONE && scan->call)
    outcome = recorded_add_call(recorded, scan->call);
  if (outcome == MEMPROF_MARKING_DONE && !recorded->ledger)
    outcome = recorded_copy_ledger(recorded);
  if (outcome != MEMPROF_MARKING_DONE)
    return outcome;
  if (scan->while_stopped)
    scan->while_stopped(scan);
  recorded_read(recorded);
  if (scan->after_read)
    scan->after_read(scan->reader, recorded);
  return MEMPROF_MARKING_DONE;
}

// Returns a number that changes with the heap of a process whose ledger we share, or else 0.
static uint64_t heap_stamp(const struct recorded_scan *recorded) {
  size_t steps = recorded->ledger_size / sizeof(struct mp_thread_totals);
  return recorded->ledger ? (uint64_t)mp_heap_size_now(recorded->ledger,
                                                       &recorded->ledger->header->malloc, &steps)
                                .bytes
                          : 0;
}

// Runs in the child process.
static int trace(void *context) {
  struct tracer *self = context;
  self->outcome = MEMPROF_MARKING_TRACER_DIED; // Unless it gets to the end.
  struct recorded_scan *recorded = &self->scan->recorded;
  enum memprof_marking outcome = mp_threads_stop(&self->threads);
  if (outcome == MEMPROF_MARKING_DONE) {
    recorded->threads = self->threads.threads;
    recorded->registers = self->threads.registers;
    self->threads.threads = self->threads.registers = (struct mp_list){NULL, 0, 0, false};
    const uint64_t stamp = heap_stamp(recorded);
    outcome = read_stopped(self->scan);
    if (self->threads.leaves_waiting && heap_stamp(recorded) != stamp) // A waiting thread woke.
      outcome = MEMPROF_MARKING_UNSTOPPED;
  }
  mp_threads_release(&self->threads);
  self->outcome = outcome;
  return 0;
}

// Stops the threads, reads the process and releases it, all in a child process.
static enum memprof_marking stop_and_read(struct live_scan *scan) {
  const struct mp_scan_facts *facts = &scan->recorded.facts;
  if (!read_facts(scan))
    return MEMPROF_MARKING_NO_ACCESS;
  struct tracer tracer = {
      {.stopper = {scan->live->stopper.process, .copy_descriptor = copy_descriptor},
       .memory = {read_word, &scan->live->image},
       .layout = facts->layout,
       .libc = facts->libc,
       .finishing_code = facts->finishing_code,
       .leaves_waiting = scan->leaves_waiting},
      scan,
      MEMPROF_MARKING_UNSTOPPED};
  memcpy(tracer.threads.stopper.folder, scan->live->stopper.folder,
         sizeof scan->live->stopper.folder);
  run_in_tracer(trace, &tracer);
  return tracer.outcome;
}

void live_scan_run(struct live_scan *scan) {
  scan->recorded.image = &scan->live->image;
  const enum memprof_marking outcome =
      scan->call && scan->call->are_others_stopped ? read_stopped(scan) : stop_and_read(scan);
  if (outcome == MEMPROF_MARKING_DONE)
    recorded_analyse(&scan->recorded);
  else
    recorded_fail(&scan->recorded, outcome);
}
