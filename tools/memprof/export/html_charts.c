// The data for the HTML report's charts over time.

#include "analysis/series/joint_timeline.h"
#include "export/html_builder.h"
#include "ledger/reading.h"
#include "profile/processes.h"
#include "views/resident.h"

enum { MOMENT_LIMIT = 1024, PROCESS_BANDS = 7 };

// `is_partial` says that the shares may leave out some stacks.
static json_t *json_moment(uint64_t time, uint64_t heap, uint64_t resident, json_t *shares,
                           bool is_partial) {
  return json_pack("{so so so so sb}", "time", json_amount(time), "heap", json_amount(heap), "rss",
                   json_amount(resident), "shares", shares, "isPartial", is_partial);
}

// A moment lists only its largest stacks.
static json_t *json_own_moment(const struct part *part, const struct memprof_moment *moment) {
  const struct builder *builder = part->builder;
  json_t *shares = json_array();
  uint64_t named = 0;
  for (const struct memprof_share *share = moment->largest;
       share < moment->largest + MEMPROF_MOMENT_STACKS; share++) {
    add_to(&named, share->bytes);
    const uint32_t stack = share->bytes ? stack_in_whole(part, (uint32_t)share->stack_id) : NONE;
    if (stack != NONE && builder->analyses[AFTER]->stack_roles[stack].site != NONE)
      json_array_append_new(
          shares, json_pack("[io]", builder->row_numbers[AFTER][stack], json_amount(share->bytes)));
  }
  return json_moment(moment->time, moment->heap_size, moment->resident_size, shares,
                     named < moment->heap_size);
}

// The peak is a moment without shares: the table of stacks has them all.
static json_t *json_own_moments(const struct part *part) {
  const struct profile *profile = part->analysis->profile;
  const struct memprof_moment *list = (const struct memprof_moment *)profile->timeline->data;
  const size_t count = profile->timeline->len, step = count / MOMENT_LIMIT + 1;
  json_t *moments = json_array();
  for (size_t index = 0, has_peak = profile->scopes.has_own_peaks; index < count; index += step) {
    if (!has_peak && (list[index].time > profile->run.peak_time || index + step >= count)) {
      const uint64_t time =
          CLAMP(profile->run.peak_time, list[index - MIN(index, step)].time, list[index].time);
      json_array_append_new(moments, json_moment(time, profile->highest_peak,
                                                 list[index].resident_size, json_null(), false));
      has_peak = true;
    }
    json_array_append_new(moments, json_own_moment(part, &list[index]));
  }
  return moments;
}

// For a site that dominates the heap: its number, and the most that all other stacks can ever have
// held. The rest of a moment's heap is that site's, even where the moment does not name its stacks.
static json_t *json_limits_of_others(const struct part *part) {
  const struct analysis *analysis = part->analysis;
  const struct profile *profile = analysis->profile;
  json_t *limits = json_array();
  uint64_t all = 0;
  for (size_t stack = 0; stack < profile->stacks->len; stack++)
    add_to(&all, MEASURE(profile, stack, figures.own_peak_upper));
  if (profile->run.sample_interval || profile->run.process_count != 1 ||
      has_filters(analysis->options) || all == UINT64_MAX)
    return limits;
  FOR_EACH_IN(analysis->sites, site, site) {
    uint64_t others = all;
    FOR_EACH_STACK_OF(stack, analysis, site) {
      others -= MEASURE(profile, stack, figures.own_peak_upper);
    }
    if (others < profile->highest_peak / 2)
      json_array_append_new(limits,
                            json_pack("[oo]", json_site_number(part, site), json_amount(others)));
  }
  return limits;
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

static json_t *json_joint_moments(const struct part *part, const struct joint_timeline *joint) {
  const struct profile *profile = part->analysis->profile;
  g_autoptr(GArray) points = thin_points(joint->points);
  g_autoptr(GPtrArray) order = rank_processes(profile);
  json_t *moments = json_array();
  FOR_EACH_IN(points, timeline_point, point) {
    json_array_append_new(moments, json_moment(point->time, point->heap_size, point->resident_size,
                                               json_array(), false));
  }
  for (size_t rank = 0; rank < MIN(order->len, PROCESS_BANDS); rank++) {
    const struct process *process = order->pdata[rank];
    g_autoptr(GArray) own = joint_points_of(process, joint->origin);
    for (size_t index = 0; index < points->len; index++)
      json_array_append_new(
          json_object_get(json_array_get(moments, index), "shares"),
          json_pack(
              "[io]", process_number(part->builder, process),
              json_amount(heap_at(own, g_array_index(points, struct timeline_point, index).time))));
  }
  return moments;
}

json_t *json_timeline(const struct part *part) {
  const struct profile *profile = part->analysis->profile;
  struct joint_timeline joint;
  const bool is_joint = !is_unrecorded(profile) && joint_timeline_of(profile, &joint);
  g_autoptr(GArray) points = is_joint ? joint.points : NULL;
  return json_pack("{so so so so sb sb}", "othersAtMost", json_limits_of_others(part), "moments",
                   points ? json_joint_moments(part, &joint) : json_own_moments(part), "peakTime",
                   json_amount(is_joint ? joint.peak_time : profile->run.peak_time), "peak",
                   json_amount(is_joint ? joint.peak : profile->highest_peak), "isJoint", is_joint,
                   "isEstimate", profile->run.sample_interval || (is_joint && !joint.is_exact));
}

json_t *json_rss_parts(const struct memprof_picture *rss_sample) {
  json_t *parts = json_array();
  for (size_t part = 0; part < MEMPROF_IN_PROFILER; part++)
    json_array_append_new(parts, json_amount(rss_sample->parts[part]));
  return parts;
}

static json_t *json_rss_sample(const struct memprof_picture *rss_sample) {
  return json_pack("{so so}", "time", json_amount(rss_sample->time), "parts",
                   json_rss_parts(rss_sample));
}

json_t *json_rss_change(const struct builder *builder) {
  const struct memprof_picture *before = profile_rss_sample(
                                   builder->analyses[builder->first_side]->profile),
                               *after = profile_rss_sample(builder->analyses[AFTER]->profile);
  if (builder->first_side != BEFORE || !before || !after ||
      has_filters(builder->analyses[AFTER]->options))
    return json_null();
  const struct memprof_picture from = comparable_rss_sample(before, after),
                               to = comparable_rss_sample(after, before);
  return json_pack("[oo]", json_rss_parts(&from), json_rss_parts(&to));
}

json_t *json_rss_samples(const struct profile *profile) {
  json_t *names = json_array(), *marks = json_array(), *rss_samples = json_array();
  const GArray *list = profile->resident.rss_samples;
  const struct memprof_picture *highest = profile_rss_sample(profile);
  for (size_t part = 0; part < MEMPROF_IN_PROFILER; part++) {
    json_array_append_new(names, json_string(resident_part_names[part]));
    json_array_append_new(
        marks,
        json_string(profile->run.sample_interval && part <= MEMPROF_IN_ALLOCATOR ? "~" : ""));
  }
  for (size_t index = 0; index < list->len; index += list->len / MOMENT_LIMIT + 1)
    json_array_append_new(rss_samples,
                          json_rss_sample(&g_array_index(list, struct memprof_picture, index)));
  return json_pack("{so so so so? sb sb}", "names", names, "marks", marks, "pictures", rss_samples,
                   "highest", highest ? json_rss_sample(highest) : NULL, "mayBeHigher",
                   highest && highest->flags & MEMPROF_PICTURE_TOO_LOW, "atInspection",
                   highest && highest->flags & MEMPROF_PICTURE_AT_INSPECTION);
}
