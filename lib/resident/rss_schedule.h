// When to measure a process's resident memory. The process and the collector both follow this
// schedule.
//
// An *RSS poll* is a cheap read of the total from /proc/PID/status. An *RSS sample* is the costly
// breakdown into parts (rss_sample.h), and is taken only if a poll shows that it is worthwhile.
//
// The RSS falls only when memory is released, so its peak lies just before a release or the end.
// The process therefore polls before releases, within a time budget, and at each dump. The
// collector also polls on a timer, which costs the process nothing.
//
// Terms:     collector: the part of the tool that writes the profiles (protocol/collector.h).
//            ledger: the memory in which a process records its figures (ledger/layout.h).
//            client: a process, between two execs, that the collector serves (collect/client.h).
// Context:   calls no libc function; safe in a signal handler. The ledger is untrusted input.
#pragma once

#include "ledger/layout.h"

// What has caused a poll.
enum mp_rss_trigger {
  MP_RSS_TIMER,         // The collector's timer. The process keeps running meanwhile.
  MP_RSS_RELEASE,       // The process is about to release memory.
  MP_RSS_LARGE_RELEASE, // The same, but the budget is spent, so only a large rise gets a sample.
  MP_RSS_DUMP,
};

// A smaller release, in bytes, never causes a poll.
#define MP_LEAST_POLLED_RELEASE (256 * MP_KIB)

// Limits the time that a process spends on polls before releases, like a token bucket. A
// zero-initialised budget is full. The fields are times in nanoseconds, and are read without a lock
// or ordering.
struct mp_poll_budget {
  uint64_t paid_until; // When the budget will have recovered from the polls so far.
  uint64_t rest_until; // No MP_RSS_LARGE_RELEASE poll is made before this time.
};

// Decides whether to poll before a release of `size` bytes, where `released` is the bytes released
// since the last poll, including these. Returns the trigger, or MP_RSS_TIMER for no poll.
enum mp_rss_trigger mp_poll_budget_trigger(const struct mp_poll_budget *budget,
                                           const struct mp_resident *resident, uint64_t released,
                                           size_t size);

// Charges a poll that began at `began` and has just ended. `was_useful` means that it found a new
// peak or was for a dump.
void mp_poll_budget_charge(struct mp_poll_budget *budget, uint64_t began, bool was_useful);

// Returns the milliseconds until the collector's next timed poll of a process that has run for
// `now` milliseconds, and is one of `client_count` clients.
uint64_t mp_rss_poll_spacing(uint64_t now, size_t client_count);

// Returns the milliseconds for which a process that does not run may go without a poll.
uint64_t mp_rss_sleeper_spacing(size_t client_count);

// Returns the program's RSS in bytes, from the text of /proc/PID/status. It includes huge pages,
// and excludes the profiler's memory as of the last sample.
uint64_t mp_rss_from_status(const struct mp_resident *resident, const char *status);

// Whether a poll that found `rss` bytes calls for a sample. Not for MP_RSS_TIMER.
bool mp_rss_sample_is_due(const struct mp_resident *resident, uint64_t rss,
                          enum mp_rss_trigger trigger);

// CPU microseconds that the collector has spent on one process's timed samples.
struct mp_timed_sample_cost {
  uint64_t total, last;
};

// Whether a timed poll that found `rss` bytes, `elapsed` microseconds into the run, calls for a
// sample.
bool mp_timed_rss_sample_is_due(const struct mp_resident *resident, uint64_t rss,
                                struct mp_timed_sample_cost cost, uint64_t elapsed);

// Whether a new sample of `total` bytes replaces the highest sample so far.
bool mp_rss_sample_is_highest(const struct mp_resident *resident, uint64_t total,
                              enum mp_rss_trigger trigger);
