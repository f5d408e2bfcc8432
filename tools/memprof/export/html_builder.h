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

// What all the heaps of a report share: the inputs, and what their selections have cost so far.
struct selection_budget {
  struct inputs *inputs;
  size_t selections, work;
};

struct builder {
  const struct analysis *const *analyses;
  // BEFORE in a comparison, and otherwise AFTER.
  enum side first_side;
  GArray *metrics;
  struct selection_budget *budget;
  struct text_list texts, threads, processes, scopes, types;
  json_t *calls, *sites, *scope_paths;
  GPtrArray *block_types;       // By the numbers of `types`.
  GHashTable *process_labels;   // By process id.
  uint32_t *known_paths[SIDES]; // By the profile's scope path: its index in `scope_paths`.
  GHashTable *call_numbers;     // From name, place and module to the index in `calls`, plus 1.
  uint32_t *known_calls[SIDES]; // A cache of call_numbers, by the analysis's call.
  // By the analysis's site: its index in `sites`. Pruned sites share the last.
  uint32_t *site_numbers[SIDES];
  uint32_t *row_numbers[SIDES]; // By stack: its row in the table of stacks.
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

// What a reader can select a stack by, as indexes in the builder's lists.
struct choices {
  uint32_t thread, process; // The process is plus 1, or 0 if processes are not kept apart.
  uint32_t scope_path, type;
};
struct choices choices_of(struct builder *builder, enum side side, uint32_t stack);

// Appends a number as LEB128, and turns such bytes into base64.
void put_number(GByteArray *bytes, uint64_t number);
json_t *json_bytes(const GByteArray *bytes);

// Call these in this order, since each uses the numbers that those before it assign.
json_t *json_processes(struct builder *builder);
void add_sites(struct builder *builder);
json_t *json_stacks(struct builder *builder);
json_t *json_type_choices(struct builder *builder);
json_t *json_scope_peaks(struct builder *builder);
json_t *json_series(const struct builder *builder);
// `heap` has the results of the others.
json_t *json_parts(struct builder *builder, const json_t *heap);

// The analysis of the whole heap, or of a selection from it.
struct part {
  struct builder *builder;
  const struct analysis *analysis;
  const uint32_t *whole_stacks; // By stack: the same stack of the whole. NULL for the whole itself.
};

// NONE if the whole has no such stack.
uint32_t stack_in_whole(const struct part *part, uint32_t stack);
// The number in the report of a site of the part, or null if the report lacks it.
json_t *json_site_number(const struct part *part, const struct site *site);

// The growing sites of `found`, which may be NULL, as `struct weighted`, the fastest first.
GArray *fastest_growing(const struct growth *found);
// A text that identifies a series in any part.
json_t *json_series_key(const struct series *series);

json_t *json_timeline(const struct part *part);
json_t *json_rss_parts(const struct memprof_picture *rss_sample);
json_t *json_rss_samples(const struct profile *profile);
// The parts of the RSS on both sides of a comparison, or null.
json_t *json_rss_change(const struct builder *builder);

// The data of all heaps.
json_t *html_data(const struct export_job *job);
