// The state that is shared while the HTML report's data is built for one heap, malloc's or a
// pool's. html/data.js gives the shape of that data. Texts, calls and sites are stored once each,
// in JSON arrays, and referred to by index.
#pragma once

#include "analysis/series/growth.h"
#include "export/formats.h"
#include "views/json_parts.h"

// Interned texts, numbered in the order in which they are first asked for.
struct text_list {
  json_t *array;
  GHashTable *numbers;
};

struct builder {
  const struct analysis *const *analyses;
  // BEFORE in a comparison, and otherwise AFTER.
  enum side first_side;
  GArray *metrics;
  struct text_list texts, threads, processes;
  json_t *calls, *sites;
  GHashTable *call_numbers;     // From name, place and module to the index in `calls`, plus 1.
  uint32_t *known_calls[SIDES]; // A cache of call_numbers, by the analysis's call.
  // By the analysis's site: its index in `sites`. Pruned sites share the last.
  uint32_t *site_numbers[SIDES];
  uint32_t *row_numbers; // By stack of AFTER: its row in the table of stacks.
  size_t row_count, pruned_sites, pruned_stacks;
};

#define FOR_EACH_SIDE(side, builder)                                                               \
  for (enum side side = (builder)->first_side; (side) < SIDES; (side)++)

// Each of these four returns an index in one of the builder's arrays, adding the entry if it is
// new.
uint32_t text_number(struct text_list *list, const char *text);
uint32_t call_number(struct builder *builder, enum side side, uint32_t call);
// For a label that is shown in place of a call.
uint32_t placeholder_number(struct builder *builder, const char *name);
uint32_t process_number(struct builder *builder, const struct process *process);

// The largest share that `values` have of the total of any metric. The lightest are pruned first.
double weight_of(const struct analysis *analysis, const uint64_t *values);

struct weighted {
  double weight;
  uint32_t number;
  enum side side;
};
int heavier_first(const void *left, const void *right);

// Call these three in this order, since each uses the numbers that the one before assigns.
void add_sites(struct builder *builder);
json_t *json_stacks(struct builder *builder);
json_t *json_series(const struct builder *builder, const struct growth *found);

// The largest types, with their values.
json_t *json_type_rows(struct builder *builder);
json_t *json_timeline(struct builder *builder);
json_t *json_rss_samples(const struct profile *profile);

// The data of all heaps.
json_t *html_data(const struct export_job *job);
