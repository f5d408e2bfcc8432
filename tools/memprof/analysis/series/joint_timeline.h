// The processes of one machine on one clock.
#pragma once

#include "profile/profile.h"

struct joint_timeline {
  uint64_t origin; // The clock at time 0.
  GArray *points;  // Of level: the sums at each time at which a process has one.
  uint64_t peak, peak_time;
  bool is_exact; // Otherwise it is read between each process's moments.
};

// False unless there are several processes, and all are known to share a clock.
bool joint_timeline_of(const struct profile *profile, struct joint_timeline *joint);

// Its levels with its peak among them, from its start to its end, in the joint time.
GArray *joint_points_of(const struct process *process, uint64_t origin);

// A few hundred at most: the first, the highest and the last of each stretch of time.
GArray *thin_points(const GArray *points);
