#include "resident/rss_schedule.h"

#include "os/clock.h"
#include "os/process.h"

#define LEAST_RISE (512 * MP_KIB) // See least_rise().
enum {
  SMALL_DIVISOR = 256, // A release below this fraction of the RSS cannot hide a peak that matters.
  LARGE_DIVISOR = 16,  // This fraction of the RSS matters even when the budget is spent.
  TIME_DIVISOR = 200,  // Polls get this fraction of the process's time.
  OVERDRAFT = 3 * 1000 * 1000, // Nanoseconds of polling in advance, so that short runs get polls.
  BYTES_PER_OVERDRAFT = 32,    // Resident bytes that add 1 ns. Touching them has taken far longer.
  LARGE_CALL = 4 << 20,        // One call that releases this many bytes often follows a peak,
  LARGE_CALL_FACTOR = 3,       // so it may overdraw this many times as much.
  REST_FACTOR = 100,           // After a poll that found nothing, rest this many times its cost.
};

enum mp_rss_trigger mp_poll_budget_trigger(const struct mp_poll_budget *budget,
                                           const struct mp_resident *resident, uint64_t released,
                                           size_t size) {
  const uint64_t total = mp_rss_sample_total(&resident->highest);
  if (released < total / SMALL_DIVISOR)
    return MP_RSS_TIMER;
  const uint64_t now = mp_clock_nanoseconds();
  const uint64_t overdraft =
      (OVERDRAFT + total / BYTES_PER_OVERDRAFT) * (size < LARGE_CALL ? 1 : LARGE_CALL_FACTOR);
  if (MP_LOAD(budget->paid_until) <= now + TIME_DIVISOR * overdraft)
    return MP_RSS_RELEASE;
  return released >= total / LARGE_DIVISOR && now >= MP_LOAD(budget->rest_until)
             ? MP_RSS_LARGE_RELEASE
             : MP_RSS_TIMER;
}

void mp_poll_budget_charge(struct mp_poll_budget *budget, uint64_t began, bool was_useful) {
  const uint64_t ended = mp_clock_nanoseconds(), cost = mp_excess(ended, began);
  MP_STORE(budget->paid_until, mp_max(budget->paid_until, ended) + TIME_DIVISOR * cost);
  MP_STORE(budget->rest_until, was_useful ? 0 : ended + REST_FACTOR * cost);
}

// Polls are a hundredth of the run apart, like the timeline's moments, but within 4 to 200 ms. To
// bound the collector's load, all clients together get at most two polls in a millisecond.
uint64_t mp_rss_poll_spacing(uint64_t now, size_t client_count) {
  return mp_max(mp_min(mp_max(now / 100, 4), 200), client_count / 2);
}

// All sleeping processes together get at most 100 polls in a second.
uint64_t mp_rss_sleeper_spacing(size_t client_count) { return 10 * client_count; }

uint64_t mp_rss_from_status(const struct mp_resident *resident, const char *status) {
  const uint64_t kib = mp_status_number(status, "VmRSS") + mp_status_number(status, "HugetlbPages");
  return mp_excess(kib * MP_KIB, MP_LOAD(resident->last.parts[MEMPROF_IN_PROFILER]));
}

// After a smaller rise the earlier sample stays the highest, since it shows what filled the memory.
static uint64_t least_rise(uint64_t total) { return mp_min(LEAST_RISE, total / LARGE_DIVISOR); }

bool mp_rss_sample_is_due(const struct mp_resident *resident, uint64_t rss,
                          enum mp_rss_trigger trigger) {
  const uint64_t total = mp_rss_sample_total(&resident->highest);
  if (trigger == MP_RSS_LARGE_RELEASE)
    return rss > total + mp_max(total / LARGE_DIVISOR, LEAST_RISE);
  return trigger == MP_RSS_DUMP || rss > total + least_rise(total) ||
         (MP_LOAD(resident->is_timed) && rss + 2 * LEAST_RISE > total);
}

// The more the RSS has changed since the last sample, the larger the share of the run's time that
// samples may take. A change under 2% or 1 MiB would not show in a chart.
bool mp_timed_rss_sample_is_due(const struct mp_resident *resident, uint64_t rss,
                                struct mp_timed_sample_cost cost, uint64_t elapsed) {
  enum { LEAST_COST = 400 }; // Microseconds; an estimate for the first sample.
  const uint64_t last = mp_rss_sample_total(&resident->last);
  const uint64_t change = mp_max(rss, last) - mp_min(rss, last);
  const double fraction = (double)change / (double)mp_max(last, 1);
  const double share = fraction / 8 < 0.05 ? fraction / 8 : 0.05;
  return change >= MP_MIB && fraction >= 0.02 &&
         (double)(cost.total + mp_max(cost.last, LEAST_COST)) <= (double)elapsed * share;
}

// A timed sample may have caught a mapping whose extent was not recorded yet. So a sample for which
// the process has waited replaces a timed one of about the same size.
bool mp_rss_sample_is_highest(const struct mp_resident *resident, uint64_t total,
                              enum mp_rss_trigger trigger) {
  const uint64_t highest = mp_rss_sample_total(&resident->highest);
  return trigger != MP_RSS_TIMER && MP_LOAD(resident->is_timed)
             ? total + least_rise(highest) > highest
             : total > highest + least_rise(highest);
}
