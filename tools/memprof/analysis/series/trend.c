#include "analysis/series/trend.h"

#include <glib.h>
#include <stdbool.h>

// Twelve stretches give four to each third of the series: enough to tell one step from a slope.
enum { STRETCHES = 12, MILLISECONDS_AN_HOUR = 3600 * 1000 };

struct floors {
  size_t count;
  double times[STRETCHES], sizes[STRETCHES];
};

static struct floors floors_of(const uint64_t *times, const uint64_t *sizes, size_t count) {
  struct floors floors = {.count = 0};
  const double length = (double)(times[count - 1] - times[0]) + 1;
  for (size_t index = 0, last = SIZE_MAX; index < count; index++) {
    const size_t stretch =
        count <= STRETCHES
            ? index
            : MIN((size_t)((double)(times[index] - times[0]) / length * STRETCHES), STRETCHES - 1);
    if (stretch != last || (double)sizes[index] < floors.sizes[floors.count - 1]) {
      floors.count += stretch != last;
      floors.times[floors.count - 1] = (double)times[index];
      floors.sizes[floors.count - 1] = (double)sizes[index];
    }
    last = stretch;
  }
  return floors;
}

static double rate_between(const struct floors *floors, size_t from, size_t to) {
  return (floors->sizes[to] - floors->sizes[from]) /
         MAX(floors->times[to] - floors->times[from], 1) * MILLISECONDS_AN_HOUR;
}

static double largest_fall(const struct floors *floors, size_t from) {
  double highest = 0, fall = 0;
  for (size_t index = from; index < floors->count; index++) {
    highest = MAX(highest, floors->sizes[index]);
    fall = MAX(fall, highest - floors->sizes[index]);
  }
  return fall;
}

// Detaching writes a last profile, which may come just after a periodic snapshot. Nothing has time
// to grow in between, and the flat interval would make a steady rise look like steps. Regular
// snapshots are seldom as close as a quarter of the interval before.
static bool ends_in_repeat(const uint64_t *times, size_t count) {
  return count > TREND_LEAST_POINTS &&
         times[count - 1] - times[count - 2] < (times[count - 2] - times[count - 3]) / 4;
}

struct trend trend_of(const uint64_t *times, const uint64_t *sizes, size_t count,
                      uint64_t sample_interval) {
  const struct floors floors = floors_of(times, sizes, count - ends_in_repeat(times, count));
  if (floors.count < TREND_LEAST_POINTS)
    return (struct trend){TREND_NONE, 0};
  const size_t last = floors.count - 1, first = last / 3, middle = (first + last) / 2;
  const double rise = floors.sizes[last] - floors.sizes[first];
  double largest_step = 0;
  size_t rises = 0;
  for (size_t index = first; index < last; index++) {
    rises += floors.sizes[index + 1] > floors.sizes[index];
    largest_step = MAX(largest_step, floors.sizes[index + 1] - floors.sizes[index]);
  }
  // A sampled size has a variance of about its value times the interval. A rise must exceed three
  // standard deviations, and twice the largest fall, to count.
  const double fall = largest_fall(&floors, first),
               variance = (double)sample_interval * floors.sizes[last];
  const bool is_above_noise = rises >= 2 && (fall == 0 || rise > 2 * largest_fall(&floors, 0)) &&
                              rise * rise > 9 * variance;
  // A fall of under a sixteenth of the rise is ordinary jitter.
  const bool is_even = rise > 16 * fall;
  const double early = rate_between(&floors, first, middle),
               late = rate_between(&floors, middle, last);
  // A cache that is filling slows down by more than this; noise on a steady leak rarely does.
  const double least_late_share = 0.4;
  // Most of the rise is in one stretch. With few stretches, even a steady rise has a large share.
  const bool has_one_step = largest_step > rise * MAX(0.5, 1.5 / (double)(last - first));
  return (struct trend){!is_above_noise || late <= 0      ? TREND_NONE
                        : late < early * least_late_share ? TREND_SLOWING
                        : !is_even                        ? TREND_UNEVEN
                        : has_one_step                    ? TREND_IN_STEPS
                                                          : TREND_STEADY,
                        rate_between(&floors, first, last)};
}
