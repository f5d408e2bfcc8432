// What is said of a profile's resident memory: in the summary, in notes and in findings.
#pragma once

#include "format/raw_writer.h"
#include "profile/resident.h"

extern const char *const resident_part_names[MEMPROF_IN_PROFILER];

// The parts that are not empty, largest first. `about` goes before those that samples decide.
char *describe_parts(const struct memprof_picture *rss_sample, const char *about);

// Lines for the summary; none if it is unknown.
GPtrArray *describe_resident(const struct profile *profile);
