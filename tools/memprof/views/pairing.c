#include "views/pairing.h"

#include <string.h>

struct member {
  const struct site *site;
  const struct call *call;
  const char *name;
  const char *build_id;
  enum side side;
};

// clang writes $_1, and gcc {lambda()#2}.
const char *name_across_builds(const char *name) {
  if (!strpbrk(name, "$#"))
    return name;
  g_autoptr(GString) result = g_string_new(NULL);
  while (*name) {
    g_string_append_c(result, *name++);
    size_t digits = strspn(name, G_CSET_DIGITS);
    if (digits && (name[-1] == '#' ||
                   (result->len > 1 && g_str_equal(result->str + result->len - 2, "$_")))) {
      g_string_append_c(result, 'N');
      name += digits;
    }
  }
  return g_intern_string(result->str);
}

static int compare_functions(const struct member *first, const struct member *second) {
  return strcmp(first->name, second->name)
             ?: strcmp(base_name(first->call->file ?: ""), base_name(second->call->file ?: ""));
}

static int compare_members(const void *left, const void *right) {
  const struct member *first = left, *second = right;
  return compare_functions(first, second) ?: (int)first->side - (int)second->side
                                              ?: first->call->line - second->call->line;
}

static uint64_t mean_size(const struct member *member) {
  return member->site->values[METRIC_BYTES] / member->site->values[METRIC_ALLOCATIONS];
}

// Whether one of the `count` members from `first` makes blocks like those of `wanted`.
static bool has_alike(const struct member *first, ptrdiff_t count, const struct member *wanted) {
  enum { LOOK_AHEAD = 64 };
  for (ptrdiff_t index = 0; index < MIN(count, LOOK_AHEAD); index++)
    if (mean_size(first + index) == mean_size(wanted))
      return true;
  return false;
}

// Zero for a pair, negative if `before` is gone, and positive if `after` is new.
static int order_by_distance(const struct member *before, const struct member *after) {
  return (before->call->line - before->call->function_line) -
         (after->call->line - after->call->function_line);
}

// The same, where `surplus` more sites follow `after` than follow `before`.
static int order_by_likeness(const struct member *before, const struct member *after,
                             ptrdiff_t surplus) {
  if (!surplus || has_alike(after, 1, before))
    return 0;
  if (has_alike(after + 1, surplus, before))
    return 1;
  return has_alike(before + 1, -surplus, after) ? -1 : order_by_distance(before, after);
}

// Both lists are in the order of their lines.
static void pair_function(GArray *pairs, const struct member *before, const struct member *after,
                          const struct member *end) {
  const struct member *const before_end = after;
  while (before < before_end || after < end) {
    int order = before == before_end ? 1 : after == end ? -1 : 0;
    if (!order)
      order = *before->build_id && g_str_equal(before->build_id, after->build_id)
                  ? before->call->line - after->call->line
                  : order_by_likeness(before, after, (end - after) - (before_end - before));
    struct site_pair pair = {
        {order <= 0 ? before++->site : NULL, order >= 0 ? after++->site : NULL}};
    g_array_append_val(pairs, pair);
  }
}

GArray *pair_sites(const struct analysis *const analyses[SIDES]) {
  g_autoptr(GArray) members = g_array_sized_new(FALSE, FALSE, sizeof(struct member), 1);
  for (enum side side = 0; side < SIDES; side++) {
    for (size_t number = 0; number < analyses[side]->sites->len; number++) {
      const struct site *site = analysis_site(analyses[side], number);
      const struct call *call = analysis_call(analyses[side], site->call);
      const struct module *module = profile_frame(analyses[side]->profile, call->frame)->module;
      struct member member = {site, call, name_across_builds(call->name),
                              module ? module->build_id : "", side};
      g_array_append_val(members, member);
    }
  }
  g_array_sort(members, compare_members);

  GArray *pairs = g_array_new(FALSE, FALSE, sizeof(struct site_pair));
  const struct member *first = (const struct member *)members->data, *last = first + members->len;
  for (const struct member *end = first, *after; first < last; first = end) {
    for (after = first; end < last && !compare_functions(first, end); end++)
      after += end->side == BEFORE;
    pair_function(pairs, first, after, end);
  }
  return pairs;
}

static uint64_t size_of_change(const struct site_pair *pair, enum metric metric) {
  uint64_t before = pair_value(pair, BEFORE, metric), after = pair_value(pair, AFTER, metric);
  return MAX(before, after) - MIN(before, after);
}

static int larger_change_first(const void *left, const void *right, void *metric) {
  uint64_t first = size_of_change(*(const struct site_pair *const *)left, *(enum metric *)metric);
  uint64_t second = size_of_change(*(const struct site_pair *const *)right, *(enum metric *)metric);
  return (first < second) - (first > second);
}

GPtrArray *rank_changes(const GArray *pairs, enum metric metric, bool growth, size_t limit) {
  GPtrArray *ranking = g_ptr_array_new();
  for (size_t index = 0; index < pairs->len; index++) {
    struct site_pair *pair = &g_array_index(pairs, struct site_pair, index);
    if (pair_value(pair, growth ? AFTER : BEFORE, metric) >
        pair_value(pair, growth ? BEFORE : AFTER, metric))
      g_ptr_array_add(ranking, pair);
  }
  g_ptr_array_sort_with_data(ranking, larger_change_first, &metric);
  if (limit && ranking->len > limit)
    g_ptr_array_set_size(ranking, (int)limit);
  return ranking;
}
