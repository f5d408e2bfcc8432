// Decides what matters most in an analysis: the facts of a report's verdict, and which rankings and
// findings the short report shows.
//
// Terms:     site: the line of the user's code that allocates (analysis/analysis.h).
#pragma once

#include "analysis/series/growth.h"
#include "analysis/sites/findings.h"

struct highlights {
  // NULL if the RSS is unknown, or if the analysis is of only some stacks or of a pool.
  const struct memprof_picture *rss_sample;
  // The sample's total, with each page that several processes share divided among them.
  uint64_t resident;
  // By part: how much of it may be pages that the sample counts more than once.
  uint64_t repeated[MEMPROF_IN_PROFILER];
  enum memprof_resident_part largest_part, second_part; // Without those pages.
  const struct process *largest_process;                // NULL unless there are several.
  enum metric heap_metric;                              // That of usual_metric().
  enum metric lead_metric; // METRIC_MAPPED if mappings outweigh the heap, or else `heap_metric`.
  uint64_t heap;           // The total of `heap_metric`, or 0 if that is unknown.
  const struct growing_site *fastest_site; // NULL if none grows.
  const struct series *fastest_rss; // That in which a part of the RSS rises fastest, or NULL.
  const struct followed_part *fastest_part;
};

struct highlights find_highlights(const struct analysis *analysis);

// Whether the profile has the metric, with a total that is large enough to deserve a ranking.
bool metric_matters(const struct analysis *analysis, const struct highlights *highlights,
                    enum metric metric);

// The site with the highest value, or NULL. For METRIC_LOST that is as rank_sites() has it.
const struct site *top_site(const struct analysis *analysis, enum metric metric);

// The findings that concern enough memory to matter, the largest first.
GArray *important_findings(const struct analysis *analysis, const struct highlights *highlights);

// The memory that acting on the finding could save.
uint64_t bytes_at_stake(const struct finding *finding);
