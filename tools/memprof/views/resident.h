// The words for a profile's resident memory (RSS) and its parts, such as heap, mappings and files.
#pragma once

#include "format/raw_writer.h"
#include "profile/resident.h"

extern const char *const resident_part_names[MEMPROF_IN_PROFILER];

// Lists the parts that are not empty, largest first. `about` is put before each figure that is an
// estimate in a sampled profile. Free the result with g_free().
char *describe_parts(const struct memprof_picture *rss_sample, const char *about);

// The summary's lines on resident memory; none if that is unknown.
GPtrArray *describe_resident(const struct profile *profile);
