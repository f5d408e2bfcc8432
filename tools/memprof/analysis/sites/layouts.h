// How a profile uses each layout: how many objects have it, and how often each field is accessed.
//
// An access histogram counts 8 bytes of a block together. Fields that share those bytes each get
// the whole count, and are marked.
#pragma once

#include "analysis/analysis.h"

struct field_use {
  uint64_t accesses;
  bool is_shared; // Some of the accesses may be to a neighbour.
};

struct object_count {
  uint64_t objects, bytes; // An array counts its capacity. A node counts only its element's bytes.
};

struct layout_use {
  const struct type_layout *layout;
  struct object_count peak, live, allocated;
  uint64_t accesses;        // Of the stacks whose histograms are in `fields`.
  struct field_use *fields; // By field; NULL without a histogram.
};

// A layout_use for each element type that matches the pattern, the most bytes first.
GArray *find_layouts(const struct analysis *analysis, const char *pattern);

// The type of the site's stack with the most accesses, which may be NULL. One line often allocates
// several types, such as an object and the text of its string, and their offsets are unrelated.
const struct block_type *busiest_type(const struct analysis *analysis, const struct site *site);

// site_histogram() for the stacks of that type alone. With `by_element`, the elements of an array
// of structs are added up, if they fill whole buckets.
GArray *busiest_histogram(const struct analysis *analysis, const struct site *site,
                          bool by_element);

// The names of the fields in the buckets of that histogram, by element, that have at least
// `threshold` accesses. It is empty if the fields are unknown, or are all hot.
GPtrArray *hot_fields(const struct analysis *analysis, const struct site *site, uint64_t threshold);
