#include "analysis/compare/moves.h"

#include "analysis/compare/alignment.h"

enum {
  MOST_SKIPPED = 2, // How many calls a refactoring may have put in or taken out.
  // More callers would tell more sites apart, but a stack that is cut at the depth limit loses one
  // for each call that is put in.
  COMPARED_CALLS = 6,
};

// How many innermost calls to skip in the old and the new stack, the best evidence first. With 0 on
// one side, the site's own function is still on the other side's stack.
static const uint8_t rounds[][SIDES] = {{0, 0}, {0, 1}, {1, 0}, {0, 2}, {2, 0},
                                        {1, 1}, {1, 2}, {2, 1}, {2, 2}};

// A site without a partner.
struct candidate {
  struct place place;                // Its number is an index into the pairs.
  uint64_t chains[MOST_SKIPPED + 1]; // By calls skipped: a hash of the next functions, or 0.
};

// Hashes the functions of the stack from its site outwards. Runtime libraries are left out, since
// their frames depend on the optimizer.
static void hash_chains(const struct analysis *analysis, uint32_t stack, uint64_t *chains) {
  const uint32_t site_call = analysis->stack_roles[stack].call;
  size_t depth = 0;
  FOR_EACH_CALL(number, analysis, profile_stack(analysis->profile, stack)) {
    if (depth ? analysis->call_roles[number].is_in_runtime : number != site_call)
      continue;
    const struct call *call = analysis_call(analysis, number);
    for (size_t skipped = 0; skipped <= MIN(depth, MOST_SKIPPED); skipped++)
      if (depth - skipped < COMPARED_CALLS && call->full_name)
        chains[skipped] = hash_text(chains[skipped] + 1, name_across_builds(call->name));
    depth++;
  }
}

// Of stacks that allocate equally much, the one with the lowest hash counts, so that both builds
// choose alike.
static struct candidate candidate_of(const struct analysis *analysis, const struct site *site) {
  const struct call *call = analysis_call(analysis, site->call);
  struct candidate candidate = {.place = {.position = (uint64_t)call->line,
                                          .bytes = site->values[METRIC_BYTES],
                                          .allocations = site->values[METRIC_ALLOCATIONS]}};
  const uint64_t most =
      stack_value(analysis, heaviest_stack(analysis, site, METRIC_BYTES), METRIC_BYTES);
  bool is_first = true;
  FOR_EACH_STACK_OF(stack, analysis, site) {
    uint64_t chains[MOST_SKIPPED + 1] = {0};
    if (stack_value(analysis, stack, METRIC_BYTES) < most)
      continue;
    hash_chains(analysis, stack, chains);
    if (is_first || chains[1] < candidate.chains[1])
      memcpy(candidate.chains, chains, sizeof chains);
    is_first = false;
  }
  return candidate;
}

static struct site_pair *pair_at(GArray *pairs, size_t index) {
  return &g_array_index(pairs, struct site_pair, index);
}

static bool is_single(const struct site_pair *pair) {
  return !pair->sites[BEFORE] != !pair->sites[AFTER];
}

// Aligns the candidates that are still single by one pair of chains. A match moves the old site
// into the new one's pair, and leaves its own pair empty.
static void match_round(const GArray *candidates, const uint8_t skipped[SIDES], GArray *pairs) {
  g_autoptr(GArray) places = g_array_sized_new(FALSE, FALSE, sizeof(struct place), 1);
  FOR_EACH_IN(candidates, candidate, candidate) {
    struct place place = candidate->place;
    place.group = candidate->chains[skipped[place.side]];
    if (place.group && is_single(pair_at(pairs, place.number)))
      g_array_append_val(places, place);
  }
  align_places(places);
  FOR_EACH_IN(places, place, after) {
    const struct place *before = after->partner;
    if (after->side == BEFORE || !before ||
        !are_near(before->bytes / before->allocations, after->bytes / after->allocations) ||
        (skipped[BEFORE] && skipped[AFTER] && !are_near(before->bytes, after->bytes)))
      continue;
    struct site_pair *pair = pair_at(pairs, after->number);
    pair->sites[BEFORE] = g_steal_pointer(&pair_at(pairs, before->number)->sites[BEFORE]);
    pair->has_moved = true;
  }
}

// Whether the site's code is the very same file on the other side. Nothing in it can have moved.
static bool is_unchanged(const struct analysis *const analyses[SIDES], enum side side,
                         const struct site *site) {
  const struct module *module =
      profile_frame(analyses[side]->profile, analysis_call(analyses[side], site->call)->frame)
          ->module;
  return !module || (*module->build_id && profile_find_module(analyses[!side]->profile, module));
}

void pair_moved_sites(const struct analysis *const analyses[SIDES], GArray *pairs) {
  if (!analyses[BEFORE]->profile || analyses[AFTER]->options->grouping != BY_SITE)
    return;
  g_autoptr(GArray) candidates = g_array_new(FALSE, FALSE, sizeof(struct candidate));
  for (uint32_t index = 0; index < pairs->len; index++) {
    const struct site_pair *pair = pair_at(pairs, index);
    const enum side side = pair_side(pair);
    if (!is_single(pair) || pair->is_in_doubt || !pair->sites[side]->values[METRIC_ALLOCATIONS] ||
        is_unchanged(analyses, side, pair->sites[side]))
      continue;
    struct candidate candidate = candidate_of(analyses[side], pair->sites[side]);
    candidate.place.side = (uint8_t)side;
    candidate.place.number = index;
    g_array_append_val(candidates, candidate);
  }
  for (size_t round = 0; round < G_N_ELEMENTS(rounds); round++)
    match_round(candidates, rounds[round], pairs);
  guint kept = 0;
  for (size_t index = 0; index < pairs->len; index++)
    if (pair_at(pairs, index)->sites[BEFORE] || pair_at(pairs, index)->sites[AFTER])
      *pair_at(pairs, kept++) = *pair_at(pairs, index);
  g_array_set_size(pairs, kept);
}
