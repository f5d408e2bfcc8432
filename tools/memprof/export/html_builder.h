// What the parts of one heap's page data have in common. page/data.js gives its shape.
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
  enum side first_side;
  GArray *metrics;
  struct text_list texts, threads, processes;
  json_t *calls, *sites;
  GHashTable *call_numbers;      // By name, place and module. Plus 1.
  uint32_t *known_calls[SIDES];  // The same by the analysis's call.
  uint32_t *site_numbers[SIDES]; // On the page. The last on the page may stand for many.
  uint32_t *row_numbers;         // By stack of AFTER.
  size_t row_count, pruned_sites, pruned_stacks;
};

#define FOR_EACH_SIDE(side, builder)                                                               \
  for (enum side side = (builder)->first_side; (side) < SIDES; (side)++)

uint32_t text_number(struct text_list *list, const char *text);
uint32_t call_number(struct builder *builder, enum side side, uint32_t call);
uint32_t placeholder_number(struct builder *builder, const char *name); // For what is no call.
uint32_t process_number(struct builder *builder, const struct process *process);

// Its largest share of any metric.
double weight_of(const struct analysis *analysis, const uint64_t *values);

struct weighted {
  double weight;
  uint32_t number;
  enum side side;
};
int heavier_first(const void *left, const void *right);

// In this order.
void add_sites(struct builder *builder);
json_t *json_stacks(struct builder *builder);
json_t *json_series(const struct builder *builder, const struct growth *found);

json_t *json_timeline(struct builder *builder);
json_t *json_rss_samples(const struct profile *profile);
