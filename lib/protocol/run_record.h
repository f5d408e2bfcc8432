// Updates to the ledger's `struct memprof_run` that both the process and the collector make.
//
// Who writes which field of the record in the ledger:
// - The process describes itself, at start-up and at each dump (runtime/process_info.h).
// - `memprof attach` sets `run_id` and `resident_before`, before recording begins.
// - The process writes the kind of end and the leak scan's status while it lives. The collector
//   writes them once the program image has ended. The functions below serve both.
// - Whoever does the limit checks writes the figures of the memory limit. Both sides change
//   `memory_flags`, atomically.
// - Whoever takes a snapshot increments `sequence`, in mp_snapshot_conclude().
// The collector makes all its other corrections in the snapshot's private copy of the record.
//
// Terms:     ledger: the memory in which a process records its figures (ledger/layout.h).
//            collector: the part of the tool that writes the profiles (protocol/collector.h).
//            program image: a process between two execs.
#pragma once

#include "ledger/layout.h"

// Records a MEMPROF_END_* value. `code` is the signal number or the exit status. The release store
// of `end` pairs with the collector's acquire loads.
static inline void mp_run_set_end(struct memprof_run *run, uint64_t end, int code) {
  run->fatal_signal = end == MEMPROF_END_SIGNAL ? (uint64_t)code : 0;
  run->exit_status = end == MEMPROF_END_SIGNAL ? 0 : (uint8_t)code;
  MP_RELEASE(run->end, end);
}

// Marks the results of the leak scan as absent, if the options ask for a scan.
// Call it when they are unfinished, or older than the other figures.
static inline void mp_run_withdraw_leak_scan(struct memprof_run *run) {
  const uint64_t why = run->sample_interval ? MEMPROF_MARKING_SAMPLED : MEMPROF_MARKING_NO_OCCASION;
  MP_STORE(run->marking, run->marking ? why : MEMPROF_MARKING_OFF);
  MP_STORE(run->retention, run->retention ? why : MEMPROF_MARKING_OFF);
}

// Withdraws all that the last dump has put into the record, because the process ran on after it.
static inline void mp_run_withdraw_dump(struct memprof_run *run, uint64_t new_end) {
  mp_run_withdraw_leak_scan(run);
  run->flags &= ~(uint64_t)MEMPROF_RUN_COUNTED_THREADS;
  mp_run_set_end(run, new_end, 0);
}
