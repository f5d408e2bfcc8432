// Records the timeline: a series of *moments*, each with the heap size, the RSS and the stacks that
// have most live bytes.
//
// There is no background thread. A thread that leaves the recorder adds a moment when one is due,
// or when the heap has changed a lot. The spacing grows with the length of the run, and with the
// cost of a moment.
//
// A moment reads a bounded number of stack entries: the largest of the last moment, those nominated
// because they have grown, and the next batch of all the others. In a program with many stacks, a
// large one that does not grow may therefore be found late.
//
// Terms:     recorder: the code that records each allocation and free (recorder/thread.h).
//            stack entry: the ledger's record for one call stack (recorder/stack_entries.h).
// Invariant: there are at most MP_TIMELINE_CAPACITY moments. A full timeline is thinned to the
//            moment with the largest heap in each interval.
// Ordering:  a try-lock keeps writers apart. A snapshot reads without the lock.
#pragma once

#include "recorder/ledger.h"

// Returns the RSS in bytes, or 0 if it is unknown.
typedef uint64_t mp_resident_reader(void);

// Adds a moment if one is due. `heap_size` may be approximate, and `read_resident_size` may be
// NULL.
void mp_timeline_note(struct mp_ledger *ledger, struct mp_heap_totals *heap,
                      struct mp_timeline *timeline, uint64_t now, uint64_t heap_size,
                      mp_resident_reader *read_resident_size);

// Has the next moment read the stack entry with this key, which may have grown. A key from before a
// fork is ignored.
void mp_timeline_nominate(const struct mp_ledger *ledger, struct mp_timeline *timeline,
                          uint64_t key);
