// Heap size, resident size and the largest stacks over time.
//
// There is no background thread: a thread that leaves the recorder takes a moment when one is due,
// or when the heap has changed a lot. The spacing grows with the run, and with the cost of a
// moment.
//
// A moment reads a bounded number of rows: those that were large or have grown, and the next of all
// others. With few rows that is all. With many, a large one that does not grow is found late.
//
// Invariant: never more than MP_TIMELINE_CAPACITY moments. When they fill up, only the one with
//            the largest heap in each stretch of time is kept.
// Ordering:  a lock that is only ever tried keeps writers apart. A snapshot reads without it.
#pragma once

#include "recorder/ledger.h"

// Returns 0 if it is unknown.
typedef uint64_t mp_resident_reader(void);

// `heap_size` may be rough, and `read_resident_size` NULL.
void mp_timeline_note(struct mp_ledger *ledger, struct mp_heap_totals *heap,
                      struct mp_timeline *timeline, uint64_t now, uint64_t heap_size,
                      mp_resident_reader *read_resident_size);

// For a row that may have grown. Any other key is ignored.
void mp_timeline_nominate(const struct mp_ledger *ledger, struct mp_timeline *timeline,
                          uint64_t key);
