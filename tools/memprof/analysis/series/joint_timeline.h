// Adds up the timelines of several processes that ran on one machine, to show their total heap and
// RSS over time, and their joint peak: the most that they held at the same time.
#pragma once

#include "profile/profile.h"

struct joint_timeline {
  uint64_t origin; // The machine's clock at time 0, in milliseconds.
  GArray *points;  // Of timeline_point: the sums, at each time at which any process has a point.
  uint64_t peak, peak_time; // In bytes, and in milliseconds since `origin`.
  bool is_exact;            // If false, `peak` is interpolated between each process's points.
};

// Fills in `joint`. Returns false unless there are several processes, all known to share a clock.
bool joint_timeline_of(const struct profile *profile, struct joint_timeline *joint);

// Returns the process's timeline_points in the joint time, with a point for its peak added.
GArray *joint_points_of(const struct process *process, uint64_t origin);

// Returns a copy of at most a few hundred points: the first, highest and last of each interval.
GArray *thin_points(const GArray *points);
