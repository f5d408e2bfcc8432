#include "analysis/compare/pairing.h"

#include "analysis/compare/alignment.h"
#include "analysis/compare/moves.h"

#include <string.h>

// clang numbers a lambda as $_1, and gcc as {lambda()#2}.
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

static const struct module *module_of(const struct analysis *analysis, const struct call *call) {
  return profile_frame(analysis->profile, call->frame)->module;
}

// Adds the next call outwards to the description of the place.
static void extend(struct place *place, const struct analysis *analysis, uint32_t number,
                   bool is_whole_stack) {
  const struct call *call = analysis_call(analysis, number);
  const struct module *module = module_of(analysis, call);
  if (call->is_label) {
    const struct label *label = label_of_frame(analysis->profile, call->frame);
    place->group =
        hash_add(hash_text(place->group, call->name), is_whole_stack ? label->min_size : 0);
  }
  if (!module) // Generated code is somewhere else in each run.
    return;
  place->group = hash_text(place->group, name_across_builds(call->name));
  place->group = hash_text(place->group, base_name(call->file ?: ""));
  place->build = *module->build_id && place->build ? hash_text(place->build, module->build_id) : 0;
  place->position += (uint64_t)call->line;
  place->distance += (uint64_t)(call->line - call->function_line);
  place->identity =
      hash_add(hash_text(place->identity, call->name),
               is_whole_stack ? profile_frame(analysis->profile, call->frame)->address : 0);
}

static struct place place_of_stack(const struct analysis *analysis, uint32_t stack) {
  const struct mp_mib mib = stack_mib(analysis->profile, stack);
  struct place place = {.build = 1, .bytes = mib.total_size, .allocations = mib.alloc_count};
  const struct profile *profile = analysis->profile;
  place.group =
      hash_text(0, profile_thread_name(profile, profile_stack(profile, stack)->thread_name));
  place.group =
      hash_scope_path(place.group, &profile->scopes, profile_stack(profile, stack)->scope_path);
  g_autoptr(GArray) calls = stack_calls(analysis, stack);
  for (size_t index = 0; index < calls->len; index++)
    extend(&place, analysis, g_array_index(calls, uint32_t, index), true);
  return place;
}

static struct place place_of_site(const struct analysis *analysis, const struct site *site) {
  if (analysis->options->grouping == BY_STACK)
    return place_of_stack(analysis, site->first_stack);
  struct place place = {.build = 1,
                        .bytes = site->values[METRIC_BYTES],
                        .allocations = site->values[METRIC_ALLOCATIONS]};
  if (site_process(analysis, site))
    place.group = hash_text(hash_text(0, site_process(analysis, site)->name),
                            site_process(analysis, site)->scope);
  else if (site_label(analysis, site))
    place.group = hash_text(0, site_label(analysis, site));
  else
    extend(&place, analysis, site->call, false);
  return place;
}

static void add_place(GArray *places, struct place place, enum side side, uint32_t number) {
  place.side = (uint8_t)side;
  place.number = number;
  g_array_append_val(places, place);
}

// A name for the call's module that is the same in every build. The program's is "".
static const char *role_of(const struct analysis *analysis, const struct call *call) {
  const struct module *module = module_of(analysis, call);
  return g_intern_string(module && module->is_program ? "" : base_name(call->module));
}

// Whether the call is named only by its offset, which means nothing in the other side's build.
static bool is_nameless(const struct analysis *const analyses[SIDES], enum side side,
                        const struct call *call) {
  const struct module *module = module_of(analyses[side], call);
  return !call->full_name && module && analyses[!side]->profile &&
         !profile_find_module(analyses[!side]->profile, module);
}

// Bits that say what the sites in one module have.
enum { SOME_NAMELESS = 1, SOME_WITH_LINES = 2, SOME_SITES = 4 };

// Maps each module's role to those bits.
static GHashTable *naming_by_role(const struct analysis *const analyses[SIDES], enum side side) {
  GHashTable *roles = g_hash_table_new(NULL, NULL);
  const struct analysis *analysis = analyses[side];
  FOR_EACH_IN(analysis->sites, site, site) {
    const struct call *call = analysis_call(analysis, site->call);
    char *role = (char *)role_of(analysis, call);
    const unsigned naming = GPOINTER_TO_UINT(g_hash_table_lookup(roles, role)) | SOME_SITES |
                            (is_nameless(analyses, side, call) ? SOME_NAMELESS : 0) |
                            (call->file ? SOME_WITH_LINES : 0);
    g_hash_table_insert(roles, role, GUINT_TO_POINTER(naming));
  }
  return roles;
}

static bool is_in_doubt(const struct analysis *const analyses[SIDES], const struct site_pair *pair,
                        GHashTable *const namings[SIDES]) {
  const enum side side = pair_side(pair);
  const struct call *call = analysis_call(analyses[side], pair->sites[side]->call);
  const char *role = role_of(analyses[side], call);
  if (site_label(analyses[side], pair->sites[side]))
    return false;
  const unsigned own = GPOINTER_TO_UINT(g_hash_table_lookup(namings[side], role)),
                 other = GPOINTER_TO_UINT(g_hash_table_lookup(namings[!side], role));
  // Without source lines a site is a whole function, with all that was inlined into it.
  const bool has_other_kind = other && (own ^ other) & SOME_WITH_LINES;
  return is_nameless(analyses, side, call) ||
         (!pair->sites[!side] && (other & SOME_NAMELESS || has_other_kind));
}

GArray *pair_sites(const struct analysis *const analyses[SIDES]) {
  g_autoptr(GArray) places = g_array_sized_new(FALSE, FALSE, sizeof(struct place), 1);
  for (enum side side = 0; side < SIDES; side++)
    for (uint32_t number = 0; number < analyses[side]->sites->len; number++)
      add_place(places, place_of_site(analyses[side], analysis_site(analyses[side], number)), side,
                number);
  align_places(places);

  g_autoptr(GHashTable) before = naming_by_role(analyses, BEFORE);
  g_autoptr(GHashTable) after = naming_by_role(analyses, AFTER);
  GArray *pairs = g_array_new(FALSE, FALSE, sizeof(struct site_pair));
  FOR_EACH_IN(places, place, place) {
    struct site_pair pair = {.sites = {NULL, NULL}};
    if (place->partner && place->side == BEFORE)
      continue;
    pair.sites[place->side] = analysis_site(analyses[place->side], place->number);
    if (place->partner)
      pair.sites[BEFORE] = analysis_site(analyses[BEFORE], place->partner->number);
    pair.is_in_doubt = is_in_doubt(analyses, &pair, (GHashTable *[]){before, after});
    g_array_append_val(pairs, pair);
  }
  pair_moved_sites(analyses, pairs);
  return pairs;
}

static uint64_t gap_of(const struct stack_change *change) {
  return MAX(change->values[BEFORE], change->values[AFTER]) -
         MIN(change->values[BEFORE], change->values[AFTER]);
}

static void rank_stack(struct stack_changes *most, struct stack_change change) {
  for (size_t place = 0; place < CHANGED_STACKS; place++) {
    const struct stack_change there = most->list[place];
    if (gap_of(&change) > gap_of(&there))
      most->list[place] = change, change = there;
  }
}

struct stack_changes most_changed_stacks(const struct analysis *const analyses[SIDES],
                                         const struct site_pair *pair, enum metric metric,
                                         const bool *const counted[SIDES]) {
  g_autoptr(GArray) places = g_array_sized_new(FALSE, FALSE, sizeof(struct place), 1);
  for (enum side side = 0; side < SIDES; side++)
    if (pair->sites[side])
      FOR_EACH_STACK_OF(stack, analyses[side], pair->sites[side]) {
        if (!counted || !counted[side] || counted[side][stack])
          add_place(places, place_of_stack(analyses[side], stack), side, stack);
      }
  align_places(places);

  const enum side larger = pair_value(pair, AFTER, metric) > pair_value(pair, BEFORE, metric);
  g_assert(pair->sites[larger]);
  struct stack_changes most = {1, {{larger, pair->sites[larger]->first_stack, {0, 0}}}};
  FOR_EACH_IN(places, place, place) {
    if (place->side != larger)
      continue;
    struct stack_change change = {larger, place->number, {0, 0}};
    change.values[larger] = stack_value(analyses[larger], place->number, metric);
    if (place->partner)
      change.values[!larger] = stack_value(analyses[!larger], place->partner->number, metric);
    if (place->partner && larger == BEFORE) // Show the new build's lines.
      change.side = AFTER, change.stack = place->partner->number;
    if (change.values[larger] > change.values[!larger])
      rank_stack(&most, change);
  }
  const uint64_t least_gap = gap_of(most.list) / 8;
  while (most.count < CHANGED_STACKS && gap_of(&most.list[most.count]) > least_gap)
    most.count++;
  return most;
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
  FOR_EACH_IN(pairs, site_pair, pair) {
    if (!pair->is_in_doubt && pair_value(pair, growth ? AFTER : BEFORE, metric) >
                                  pair_value(pair, growth ? BEFORE : AFTER, metric))
      g_ptr_array_add(ranking, (void *)pair);
  }
  g_ptr_array_sort_with_data(ranking, larger_change_first, &metric);
  if (limit && ranking->len > limit)
    g_ptr_array_set_size(ranking, (int)limit);
  return ranking;
}
