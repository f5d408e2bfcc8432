// Fills in what the ledger says about the process itself: its ids, its options, and how it began
// and ended. protocol/run_record.h lists the other writers of these fields.
//
// Terms:     ledger: the memory in which a process records its figures (ledger/layout.h).
//            program image: a process between two execs.
//            collector: the part of the tool that writes the profiles (protocol/collector.h).
// Context:   safe in a signal handler, and in the child of a fork.
#pragma once

#include "recorder/ledger.h"
#include "runtime/dump.h"

// Tells this program image from all others, even if process ids are reused. Set with each ledger.
MP_SHARED uint64_t mp_process_identity;

// Returns the MEMPROF_RUN_* flags that say how accesses are counted.
uint64_t mp_counting_flags(void);

// Describes the process in a new ledger, and again if the options or the allocator become known
// later. It stores the identity last, with release; the collector reads nothing before that.
void mp_describe_process(struct mp_ledger *ledger);

// Sets the flags by which the tool tells a crash from a child that was meant to die. `blocked` is
// the calling thread's signal mask from before the dump.
void mp_describe_cause_of_end(struct memprof_run *run, const struct mp_dump *dump,
                              mp_signal_set blocked);

// Records the state at a dump: the command line, unjoined threads, duration and kind of end.
void mp_describe_end(struct mp_ledger_header *header, const struct mp_dump *dump);
