#include "analysis/series/joint_timeline.h"

#include "resident/thinning.h"
#include "support/units.h"

// Milliseconds by which two processes of one machine may disagree on the date of its clock's zero.
// They read the clock and the date a moment apart, and the date may be adjusted.
enum { CLOCK_TOLERANCE = 1000 };
#define LATEST_TIME ((uint64_t)1 << 48)

// Each process's timeline is piecewise linear, so the sum is computed by a sweep over the changes.
// From `time` on, the sum `base + slope * time` changes by these amounts.
struct change {
  double time;
  long double base[2], slope[2]; // For the heap and for the RSS.
};

static uint64_t start_of(const struct process *process, uint64_t origin) {
  return MIN(process->run.clock_at_start - origin, LATEST_TIME);
}

GArray *joint_points_of(const struct process *process, uint64_t origin) {
  GArray *points = g_array_copy(process->points);
  const struct memprof_run *run = &process->run;
  guint place = 0;
  while (place + 1 < points->len &&
         g_array_index(points, struct timeline_point, place).time <= run->peak_time)
    place++;
  const struct timeline_point next = points->len
                                         ? g_array_index(points, struct timeline_point, place)
                                         : (struct timeline_point){.time = run->duration};
  g_array_insert_vals(points, place,
                      (&(struct timeline_point){MIN(run->peak_time, next.time), process->peak_bytes,
                                                next.resident_size}),
                      1);
  for (size_t index = 0; index < points->len; index++) {
    struct timeline_point *point = &g_array_index(points, struct timeline_point, index);
    point->time = MIN(point->time, LATEST_TIME) + start_of(process, origin);
    point->heap_size = MIN(point->heap_size, process->peak_bytes);
  }
  return points;
}

// Times are whole milliseconds, so points with equal times are moved slightly apart, in order.
static void add_changes(GArray *changes, const GArray *points) {
  const struct timeline_point *list = (const struct timeline_point *)points->data;
  struct change last = {.time = 0};
  for (size_t index = 0; index <= points->len; index++) {
    const size_t at = MIN(index, points->len - 1), next = MIN(index + 1, points->len - 1);
    const double nudge = 1.0 / 1024 / points->len,
                 until = (double)list[next].time + nudge * (double)(index + 1);
    struct change line = {.time = (double)list[at].time + nudge * (double)index};
    const uint64_t from[] = {list[at].heap_size, list[at].resident_size},
                   to[] = {list[next].heap_size, list[next].resident_size};
    struct change change = {.time = line.time};
    for (size_t kind = 0; kind < 2; kind++) {
      line.slope[kind] = list[next].time > list[at].time
                             ? ((long double)to[kind] - from[kind]) / (until - line.time)
                             : 0;
      line.base[kind] = index < points->len ? from[kind] - line.slope[kind] * line.time : 0;
      change.base[kind] = line.base[kind] - last.base[kind];
      change.slope[kind] = line.slope[kind] - last.slope[kind];
    }
    g_array_append_val(changes, change);
    last = line;
  }
}

// The sum jumps where a process begins or ends. A change of nothing, a millisecond outside its
// life, gives the sum a point on the other side of the jump, so that a chart draws a step.
static void add_edges(GArray *changes, const GArray *points, uint64_t end_of_all) {
  const uint64_t first = g_array_index(points, struct timeline_point, 0).time,
                 last = g_array_index(points, struct timeline_point, points->len - 1).time;
  if (first > 1)
    g_array_append_vals(changes, &(struct change){.time = (double)first - 1}, 1);
  if (last + 1 < end_of_all)
    g_array_append_vals(changes, &(struct change){.time = (double)last + 1}, 1);
}

static int earlier_first(const void *left, const void *right) {
  return COMPARE(((const struct change *)left)->time, ((const struct change *)right)->time);
}

static uint64_t amount_of(long double value) {
  return (uint64_t)CLAMP(value + 0.5L, 0, (long double)INT64_MAX);
}

static GArray *add_up(GArray *changes) {
  GArray *points = g_array_new(FALSE, FALSE, sizeof(struct timeline_point));
  struct change sum = {.time = 0};
  g_array_sort(changes, earlier_first);
  FOR_EACH_IN(changes, change, change) {
    for (size_t kind = 0; kind < 2; kind++)
      sum.base[kind] += change->base[kind], sum.slope[kind] += change->slope[kind];
    const struct timeline_point point = {(uint64_t)change->time,
                                         amount_of(sum.base[0] + sum.slope[0] * change->time),
                                         amount_of(sum.base[1] + sum.slope[1] * change->time)};
    g_array_append_val(points, point);
  }
  return points;
}

static struct timeline_point highest_of(const GArray *points) {
  struct timeline_point highest = {0, 0, 0};
  for (size_t index = 0; index < points->len; index++)
    if (g_array_index(points, struct timeline_point, index).heap_size > highest.heap_size)
      highest = g_array_index(points, struct timeline_point, index);
  return highest;
}

static bool shares_clock(const struct process *process, const struct process *first) {
  const uint64_t dates[] = {process->run.clock_date, first->run.clock_date};
  return dates[0] && process->run.process_id &&
         MAX(dates[0], dates[1]) - MIN(dates[0], dates[1]) <= CLOCK_TOLERANCE;
}

// The peak is exact if the processes that overlapped in time could not together have exceeded the
// highest single peak.
bool joint_timeline_of(const struct profile *profile, struct joint_timeline *joint) {
  const size_t count = profile->processes->len;
  *joint = (struct joint_timeline){.origin = UINT64_MAX};
  for (size_t index = 0; index < count; index++) {
    if (count < 2 || !shares_clock(profile_process(profile, index), profile_process(profile, 0)))
      return false;
    joint->origin = MIN(joint->origin, profile_process(profile, index)->run.clock_at_start);
  }
  g_autoptr(GArray) changes = g_array_new(FALSE, FALSE, sizeof(struct change)),
                    lives = g_array_new(FALSE, FALSE, sizeof(struct change));
  uint64_t end = 0;
  FOR_EACH_IN(profile->processes, process, process) {
    end = MAX(end, start_of(process, joint->origin) + MIN(process->run.duration, LATEST_TIME));
  }
  FOR_EACH_IN(profile->processes, process, process) {
    g_autoptr(GArray) points = joint_points_of(process, joint->origin);
    const double start = (double)start_of(process, joint->origin);
    const struct change life[] = {
        {.time = start, .base = {process->peak_bytes}},
        {.time = start + (double)MIN(process->run.duration, LATEST_TIME) + 0.5,
         .base = {-(long double)process->peak_bytes}}};
    add_changes(changes, points);
    add_edges(changes, points, end);
    g_array_append_vals(lives, life, 2);
  }
  g_autoptr(GArray) bounds = add_up(lives);
  joint->points = add_up(changes);
  const struct timeline_point highest = highest_of(joint->points);
  const uint64_t bound = highest_of(bounds).heap_size;
  joint->peak = CLAMP(highest.heap_size, MIN(profile->highest_peak, bound), bound);
  joint->peak_time = highest.time;
  joint->is_exact = bound == profile->highest_peak;
  return true;
}

static uint64_t heap_size_of(const void *point) {
  return ((const struct timeline_point *)point)->heap_size;
}

GArray *thin_points(const GArray *points) {
  enum { INTERVALS = 250 }; // About as many as a chart can show.
  GArray *kept = g_array_copy((GArray *)points);
  const struct timeline_point last = g_array_index(kept, struct timeline_point, kept->len - 1);
  const struct mp_thinning how = {sizeof last, last.time / INTERVALS + 1, heap_size_of, true};
  return g_array_set_size(kept, (guint)mp_thin_series(kept->data, kept->len, how));
}
