// What is said of a profile's resident memory: in the summary, in notes and in findings.
#pragma once

#include "analysis/analysis.h"
#include "format/raw_writer.h"

extern const char *const resident_part_names[MEMPROF_IN_PROFILER];

// The parts that are not empty, largest first. `about` goes before those that samples decide.
char *describe_parts(const struct memprof_picture *rss_sample, const char *about);

// The total, or the kernel's own peak where that shows a rise which no picture has caught.
uint64_t briefly_resident(const struct memprof_picture *rss_sample);

// Lines for the summary; none if it is unknown.
GPtrArray *describe_resident(const struct profile *profile);

void add_notes_on_resident(struct analysis *analysis);

// The sites whose live blocks pin much free memory, at most `limit` unless that is 0.
GPtrArray *rank_pinning_sites(const struct analysis *analysis, size_t limit);
char *describe_pinning(const struct analysis *analysis, const struct site *site);

// NULL unless the site maps the pools of an interpreter that can do without.
char *examine_interpreter(const struct analysis *analysis, const struct site *site);
