// Findings: patterns at a site (an allocating line of the user's code) that the user can act on,
// such as memory that is never read or is grown by repeated realloc. This module decides them;
// views/findings.h puts them into words.
#pragma once

#include "analysis/analysis.h"
#include "profile/waste.h"

// KIND(constant, name in JSON), in the order of a report. docs/reference/figures.md explains each.
#define FINDINGS(KIND)                                                                             \
  KIND(INTERPRETER_POOLS, interpreter_pools)                                                       \
  KIND(FRAGMENTATION, fragmentation)                                                               \
  KIND(DUPLICATES, duplicates)                                                                     \
  KIND(UNUSED_CAPACITY, unused_capacity)                                                           \
  KIND(PADDING, padding)                                                                           \
  KIND(CONSTANT_FIELD, constant_field)                                                             \
  KIND(SMALL_BLOCKS, small_blocks)                                                                 \
  KIND(REGROWN, regrown)                                                                           \
  KIND(UNTOUCHED, untouched)                                                                       \
  KIND(NEVER_READ, never_read)                                                                     \
  KIND(BARELY_TOUCHED, barely_touched)                                                             \
  KIND(HINTED_COLD_BUT_HOT, hinted_cold_but_hot)                                                   \
  KIND(COLD_WITHOUT_HINT, cold_without_hint)                                                       \
  KIND(HOT_RANGES, hot_ranges)                                                                     \
  KIND(NEARLY_COLD, nearly_cold) KIND(CANNOT_BE_HINTED, cannot_be_hinted)

#define FINDING_CONSTANT(constant, name) FINDING_##constant,
enum finding_kind { FINDINGS(FINDING_CONSTANT) FINDING_KINDS };

// Sets of kinds, with a bit for each. Only `--by cold` shows the last two kinds.
enum { USUAL_FINDINGS = (1 << FINDING_NEARLY_COLD) - 1, ALL_FINDINGS = (1 << FINDING_KINDS) - 1 };

enum { HOT_RANGES_KEPT = 4 };

// An interpreter that keeps its objects in pools, where malloc does not see them.
struct interpreter {
  const char *module, *name;
  const char *setting; // The environment variable that turns the pools off.
};

// Beyond `bytes` and `blocks`, a field is set only for the kinds in its comment.
struct finding {
  enum finding_kind kind;
  const struct site *site;
  uint64_t bytes, blocks;                // Those that the finding is about.
  const struct interpreter *interpreter; // INTERPRETER_POOLS.
  uint64_t pinned_bytes;                 // FRAGMENTATION: free memory that could not be returned.
  bool is_at_highest_rss;                // FRAGMENTATION.
  bool has_trimmable_gaps; // The allocator is glibc, and the gaps average several pages.
  uint64_t touched_bytes;  // BARELY_TOUCHED.
  uint64_t accesses;       // HINTED_COLD_BUT_HOT.
  uint64_t largest_size;   // REGROWN and HOT_RANGES.
  // The kinds of waste (sites/waste.h): the sum for all sites, and the bytes of `site` alone.
  struct waste waste;
  uint64_t site_bytes;
  // HOT_RANGES: offsets within a block, and their share of the accesses.
  struct hot_range {
    uint64_t first, last;
  } ranges[HOT_RANGES_KEPT];
  size_t range_count; // May exceed HOT_RANGES_KEPT.
  double hot_percent;
  uint64_t hot_threshold; // The fewest accesses of a hot bucket.
  // NEARLY_COLD: the thresholds that fail, the mean lifetime in seconds and the access density.
  struct cold_verdict coldness;
  double lifetime, density;
  // CANNOT_BE_HINTED and COLD_WITHOUT_HINT: why the blocks have no cold hint.
  enum { MADE_BY_MALLOC, MADE_IN_LIBRARY, NEEDS_CLONING, NEW_WITHOUT_HINT, OTHER_HINT } obstacle;
};

// Tests a site for one kind of finding, and fills in the figures if it returns true.
typedef bool examiner(const struct analysis *analysis, const struct site *site,
                      struct finding *finding);

// An array of finding: for each kind in the set `wanted`, the `limit` largest, or all if that is 0.
GArray *find_findings(const struct analysis *analysis, unsigned wanted, size_t limit);
