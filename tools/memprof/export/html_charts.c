// The data for the HTML report's charts over time.

#include "analysis/series/joint_timeline.h"
#include "export/html_builder.h"
#include "ledger/reading.h"
#include "profile/processes.h"
#include "views/resident.h"

enum { MOMENT_LIMIT = 1024, PROCESS_BANDS = 7 };

static json_t *json_moment(uint64_t time, uint64_t heap, uint64_t resident, json_t *shares) {
  return json_pack("{so so so so}", "time", json_amount(time), "heap", json_amount(heap), "rss",
                   json_amount(resident), "shares", shares);
}

// Appends the moment's largest stacks. With `at_peak`, the set of stacks added so far, each stack
// is added once, with its bytes at the peak.
static void add_shares(json_t *shares, const struct builder *builder,
                       const struct memprof_moment *moment, GHashTable *at_peak) {
  const struct analysis *analysis = builder->analyses[AFTER];
  for (const struct memprof_share *share = moment->largest;
       share < moment->largest + MEMPROF_MOMENT_STACKS; share++)
    if (share->bytes && analysis->stack_roles[share->stack_id].site != NONE &&
        (!at_peak || g_hash_table_add(at_peak, GSIZE_TO_POINTER(share->stack_id))))
      json_array_append_new(
          shares,
          json_pack(
              "[io]", builder->site_numbers[AFTER][analysis->stack_roles[share->stack_id].site],
              json_amount(at_peak ? stack_value(analysis, (uint32_t)share->stack_id, METRIC_PEAK)
                                  : share->bytes)));
}

// A moment of the timeline lists only its largest stacks. So that the chart's bands do not jump,
// the peak lists those of both neighbouring moments as well as its own.
static json_t *json_peak(const struct builder *builder, const struct memprof_moment *before,
                         const struct memprof_moment *after) {
  const struct analysis *analysis = builder->analyses[AFTER];
  const struct profile *profile = analysis->profile;
  g_autoptr(GHashTable) named = g_hash_table_new(NULL, NULL);
  struct memprof_moment own = {.time = profile->run.peak_time};
  FOR_EACH_STACK(stack, analysis) {
    const uint64_t bytes = stack_value(analysis, stack, METRIC_PEAK);
    if (bytes > own.largest[MEMPROF_MOMENT_STACKS - 1].bytes)
      mp_rank_share(&own, (struct memprof_share){stack, bytes});
  }
  json_t *shares = json_array();
  add_shares(shares, builder, before, named);
  add_shares(shares, builder, after, named);
  add_shares(shares, builder, &own, named);
  return json_moment(CLAMP(own.time, before->time, after->time), profile->highest_peak,
                     after->resident_size, shares);
}

static json_t *json_own_moments(const struct builder *builder) {
  const struct profile *profile = builder->analyses[AFTER]->profile;
  const struct memprof_moment *list = (const struct memprof_moment *)profile->timeline->data;
  const size_t count = profile->timeline->len, step = count / MOMENT_LIMIT + 1;
  json_t *moments = json_array();
  for (size_t index = 0, has_peak = false; index < count; index += step) {
    if (!has_peak && (list[index].time > profile->run.peak_time || index + step >= count)) {
      json_array_append_new(moments,
                            json_peak(builder, &list[index - MIN(index, step)], &list[index]));
      has_peak = true;
    }
    json_t *shares = json_array();
    add_shares(shares, builder, &list[index], NULL);
    json_array_append_new(moments, json_moment(list[index].time, list[index].heap_size,
                                               list[index].resident_size, shares));
  }
  return moments;
}

// The heap's size at `time`, interpolated. Of several points at that time, the highest counts.
static uint64_t heap_at(const GArray *points, uint64_t time) {
  const struct timeline_point *list = (const struct timeline_point *)points->data;
  uint64_t size = 0;
  for (size_t index = 0; index < points->len && list[index].time <= time; index++) {
    const struct timeline_point *point = &list[index],
                                *next = &list[MIN(index + 1, points->len - 1)];
    if (point->time == time)
      size = MAX(size, point->heap_size);
    else if (next->time > time)
      size = (uint64_t)((double)point->heap_size +
                        ((double)next->heap_size - (double)point->heap_size) *
                            (double)(time - point->time) / (double)(next->time - point->time));
  }
  return size;
}

static json_t *json_joint_moments(struct builder *builder, const struct joint_timeline *joint) {
  const struct profile *profile = builder->analyses[AFTER]->profile;
  g_autoptr(GArray) points = thin_points(joint->points);
  g_autoptr(GPtrArray) order = rank_processes(profile);
  json_t *moments = json_array();
  FOR_EACH_IN(points, timeline_point, point) {
    json_array_append_new(
        moments, json_moment(point->time, point->heap_size, point->resident_size, json_array()));
  }
  for (size_t rank = 0; rank < MIN(order->len, PROCESS_BANDS); rank++) {
    const struct process *process = order->pdata[rank];
    g_autoptr(GArray) own = joint_points_of(process, joint->origin);
    for (size_t index = 0; index < points->len; index++)
      json_array_append_new(
          json_object_get(json_array_get(moments, index), "shares"),
          json_pack(
              "[io]", process_number(builder, process),
              json_amount(heap_at(own, g_array_index(points, struct timeline_point, index).time))));
  }
  return moments;
}

json_t *json_timeline(struct builder *builder) {
  const struct profile *profile = builder->analyses[AFTER]->profile;
  struct joint_timeline joint;
  const bool is_joint = !is_unrecorded(profile) && joint_timeline_of(profile, &joint);
  g_autoptr(GArray) points = is_joint ? joint.points : NULL;
  return json_pack("{so so so sb sb}", "moments",
                   points ? json_joint_moments(builder, &joint) : json_own_moments(builder),
                   "peakTime", json_amount(is_joint ? joint.peak_time : profile->run.peak_time),
                   "peak", json_amount(is_joint ? joint.peak : profile->highest_peak), "isJoint",
                   is_joint, "isEstimate",
                   profile->run.sample_interval || (is_joint && !joint.is_exact));
}

static json_t *json_rss_sample(const struct memprof_picture *rss_sample) {
  json_t *parts = json_array();
  for (size_t part = 0; part < MEMPROF_IN_PROFILER; part++)
    json_array_append_new(parts, json_amount(rss_sample->parts[part]));
  return json_pack("{so so}", "time", json_amount(rss_sample->time), "parts", parts);
}

json_t *json_rss_samples(const struct profile *profile) {
  json_t *names = json_array(), *rss_samples = json_array();
  const GArray *list = profile->resident.rss_samples;
  const struct memprof_picture *highest = profile_rss_sample(profile);
  for (size_t part = 0; part < MEMPROF_IN_PROFILER; part++)
    json_array_append_new(names, json_string(resident_part_names[part]));
  for (size_t index = 0; index < list->len; index += list->len / MOMENT_LIMIT + 1)
    json_array_append_new(rss_samples,
                          json_rss_sample(&g_array_index(list, struct memprof_picture, index)));
  return json_pack("{so so so? sb sb}", "names", names, "pictures", rss_samples, "highest",
                   highest ? json_rss_sample(highest) : NULL, "mayBeHigher",
                   highest && highest->flags & MEMPROF_PICTURE_TOO_LOW, "atInspection",
                   highest && highest->flags & MEMPROF_PICTURE_AT_INSPECTION);
}
