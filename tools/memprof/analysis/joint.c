#include "analysis/joint.h"

#include "common/compiler.h"

// Two clocks of one machine are read a moment apart, and the date may be corrected.
enum { CLOCK_TOLERANCE = 1000 };
#define LATEST_TIME ((uint64_t)1 << 48)

// From this time on, a process adds `base + slope * time` in place of what it added before.
struct change {
  double time;
  long double base[2], slope[2]; // The differences, for the heap and the resident size.
};

static uint64_t start_of(const struct process *process, uint64_t origin) {
  return MIN(process->run.clock_at_start - origin, LATEST_TIME);
}

GArray *joint_levels_of(const struct process *process, uint64_t origin) {
  GArray *levels = g_array_copy(process->levels);
  const struct memprof_run *run = &process->run;
  guint place = 0;
  while (place + 1 < levels->len &&
         g_array_index(levels, struct level, place).time <= run->peak_time)
    place++;
  const struct level next = levels->len ? g_array_index(levels, struct level, place)
                                        : (struct level){.time = run->duration};
  g_array_insert_vals(
      levels, place,
      (&(struct level){MIN(run->peak_time, next.time), process->peak_bytes, next.resident_size}),
      1);
  for (size_t index = 0; index < levels->len; index++) {
    struct level *level = &g_array_index(levels, struct level, index);
    level->time = MIN(level->time, LATEST_TIME) + start_of(process, origin);
    level->heap_size = MIN(level->heap_size, process->peak_bytes);
  }
  return levels;
}

// Times are whole milliseconds, so levels with the same are nudged apart, in their order.
static void add_changes(GArray *changes, const GArray *levels) {
  const struct level *list = (const struct level *)levels->data;
  struct change last = {.time = 0};
  for (size_t index = 0; index <= levels->len; index++) {
    const size_t at = MIN(index, levels->len - 1), next = MIN(index + 1, levels->len - 1);
    const double nudge = 1.0 / 1024 / levels->len,
                 until = (double)list[next].time + nudge * (double)(index + 1);
    struct change line = {.time = (double)list[at].time + nudge * (double)index};
    const uint64_t from[] = {list[at].heap_size, list[at].resident_size},
                   to[] = {list[next].heap_size, list[next].resident_size};
    struct change change = {.time = line.time};
    for (size_t kind = 0; kind < 2; kind++) {
      line.slope[kind] = list[next].time > list[at].time
                             ? ((long double)to[kind] - from[kind]) / (until - line.time)
                             : 0;
      line.base[kind] = index < levels->len ? from[kind] - line.slope[kind] * line.time : 0;
      change.base[kind] = line.base[kind] - last.base[kind];
      change.slope[kind] = line.slope[kind] - last.slope[kind];
    }
    g_array_append_val(changes, change);
    last = line;
  }
}

static int earlier_first(const void *left, const void *right) {
  const double first = ((const struct change *)left)->time,
               second = ((const struct change *)right)->time;
  return (first > second) - (first < second);
}

static uint64_t amount_of(long double value) {
  return (uint64_t)CLAMP(value + 0.5L, 0, (long double)INT64_MAX);
}

static GArray *add_up(GArray *changes) {
  GArray *levels = g_array_new(FALSE, FALSE, sizeof(struct level));
  struct change sum = {.time = 0};
  g_array_sort(changes, earlier_first);
  for (size_t index = 0; index < changes->len; index++) {
    const struct change *change = &g_array_index(changes, struct change, index);
    for (size_t kind = 0; kind < 2; kind++)
      sum.base[kind] += change->base[kind], sum.slope[kind] += change->slope[kind];
    const struct level level = {(uint64_t)change->time,
                                amount_of(sum.base[0] + sum.slope[0] * change->time),
                                amount_of(sum.base[1] + sum.slope[1] * change->time)};
    g_array_append_val(levels, level);
  }
  return levels;
}

static struct level highest_of(const GArray *levels) {
  struct level highest = {0, 0, 0};
  for (size_t index = 0; index < levels->len; index++)
    if (g_array_index(levels, struct level, index).heap_size > highest.heap_size)
      highest = g_array_index(levels, struct level, index);
  return highest;
}

static bool shares_clock(const struct process *process, const struct process *first) {
  const uint64_t dates[] = {process->run.clock_date, first->run.clock_date};
  return dates[0] && process->run.process_id &&
         MAX(dates[0], dates[1]) - MIN(dates[0], dates[1]) <= CLOCK_TOLERANCE;
}

// It is exact if those that ran at the same time could not have had more.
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
  for (size_t index = 0; index < count; index++) {
    const struct process *process = profile_process(profile, index);
    g_autoptr(GArray) levels = joint_levels_of(process, joint->origin);
    const double start = (double)start_of(process, joint->origin);
    const struct change life[] = {
        {.time = start, .base = {process->peak_bytes}},
        {.time = start + (double)MIN(process->run.duration, LATEST_TIME) + 0.5,
         .base = {-(long double)process->peak_bytes}}};
    add_changes(changes, levels);
    g_array_append_vals(lives, life, 2);
  }
  g_autoptr(GArray) bounds = add_up(lives);
  joint->levels = add_up(changes);
  const struct level highest = highest_of(joint->levels);
  const uint64_t bound = highest_of(bounds).heap_size;
  joint->peak = CLAMP(highest.heap_size, MIN(profile->highest_peak, bound), bound);
  joint->peak_time = highest.time;
  joint->is_exact = bound == profile->highest_peak;
  return true;
}

GArray *thin_levels(const GArray *levels) {
  enum { STRETCHES = 250 };
  const struct level *list = (const struct level *)levels->data;
  const uint64_t stretch = list[levels->len - 1].time / STRETCHES + 1;
  GArray *kept = g_array_new(FALSE, FALSE, sizeof *list);
  for (size_t first = 0, end = 0; first < levels->len; first = end) {
    size_t highest = first;
    for (; end < levels->len && list[end].time / stretch == list[first].time / stretch; end++)
      highest = list[end].heap_size > list[highest].heap_size ? end : highest;
    g_array_append_vals(kept, &list[first], first < highest);
    g_array_append_vals(kept, &list[highest], 1);
    g_array_append_vals(kept, &list[end - 1], highest < end - 1);
  }
  return kept;
}
