#include "analysis/graph/retention.h"

void walk_retainers(const struct profile *profile, retainer_visitor *visit, void *context) {
  const uint32_t count = profile->retainers->len;
  g_autofree uint32_t *children = g_new0(uint32_t, count + 1), *next = g_new0(uint32_t, count + 1);
  for (uint32_t place = count; place; place--) { // A place is a retainer's number plus 1.
    const struct retainer *retainer = profile_retainer(profile, place - 1);
    if (is_lost(retainer))
      continue;
    next[place] = children[retainer->parent];
    children[retainer->parent] = place;
  }
  for (uint32_t place = 0; place || children[0];) {
    const uint32_t child = children[place];
    visit(context, (child ?: place) - 1, child);
    if (child)
      children[place] = next[child];
    place = child ?: profile_retainer(profile, place - 1)->parent;
  }
}

struct summing {
  const struct analysis *analysis;
  const uint32_t *groups; // By stack; NONE for none.
  uint64_t *sums;         // By group.
  // By group: how many of its retainers are on the current path.
  uint32_t *on_path;
  uint64_t seen; // The bytes of all retainers entered so far.
};

// A group retains every byte that the walk passes while one of the group's stacks is on the path.
static void add_up(void *context, uint32_t number, bool is_entering) {
  struct summing *summing = context;
  const struct retainer *retainer = profile_retainer(summing->analysis->profile, number);
  const uint32_t group = is_root(retainer) ? NONE : summing->groups[retainer->subject - 1];
  if (group != NONE && is_entering && !summing->on_path[group]++)
    summing->sums[group] -= summing->seen;
  if (group != NONE && !is_entering && !--summing->on_path[group])
    summing->sums[group] += summing->seen;
  summing->seen += is_entering ? counted_bytes(summing->analysis, retainer) : 0;
}

static uint64_t *retained_by_groups(const struct analysis *analysis, const uint32_t *groups,
                                    size_t count) {
  g_autofree uint32_t *on_path = g_new0(uint32_t, count + 1);
  struct summing summing = {analysis, groups, g_new0(uint64_t, count + 1), on_path, 0};
  walk_retainers(analysis->profile, add_up, &summing);
  return summing.sums;
}

uint64_t retained_by(const struct analysis *analysis, const bool *is_chosen) {
  const struct profile *profile = analysis->profile;
  g_autofree uint32_t *groups = g_new(uint32_t, profile->stacks->len + 1);
  for (size_t stack = 0; stack < profile->stacks->len; stack++)
    groups[stack] = is_chosen[stack] ? 0 : NONE;
  g_autofree uint64_t *sums = retained_by_groups(analysis, groups, 1);
  return *sums;
}

void find_retention(struct analysis *analysis) {
  const struct profile *profile = analysis->profile;
  if (!metric_is_in(profile, METRIC_RETAINED))
    return;
  g_autofree uint32_t *groups = g_new(uint32_t, profile->stacks->len + 1);
  g_autofree bool *is_counted = g_new(bool, profile->stacks->len + 1);
  for (uint32_t stack = 0; stack < profile->stacks->len; stack++)
    groups[stack] = stack;
  analysis->retained = retained_by_groups(analysis, groups, profile->stacks->len);
  for (size_t stack = 0; stack < profile->stacks->len; stack++)
    is_counted[stack] = (groups[stack] = analysis->stack_roles[stack].site) != NONE;
  g_autofree uint64_t *of_sites = retained_by_groups(analysis, groups, analysis->sites->len);
  for (size_t number = 0; number < analysis->sites->len; number++)
    g_array_index(analysis->sites, struct site, number).values[METRIC_RETAINED] = of_sites[number];
  analysis->totals.values[METRIC_RETAINED] = retained_by(analysis, is_counted);
}
