#include "analysis/graph/retention_paths.h"

#include "analysis/graph/retention.h"
#include "profile/retainers.h"
#include "support/text.h"

enum { STEPS_ONWARD = 4 };

struct folding {
  const struct analysis *analysis;
  struct retention_paths *retention_paths;
  struct index index;
  struct retention_step wanted;
  uint32_t *step_of_retainer;
  struct {
    uint32_t count, step;
  } *places;               // By place: its retainers on the current path, and its step.
  uint32_t *sites_on_path; // By site: its retainers on the current path.
  uint64_t seen;           // The bytes of all retainers entered so far.
  uint64_t *seen_before;   // By retainer: `seen` when it was entered.
  GHashTable *weights;     // Retained bytes, by step and site.
};

static struct retention_step *step_at(const struct retention_paths *self, uint32_t number) {
  return &g_array_index(self->steps, struct retention_step, number);
}

static uint32_t place_of(const struct analysis *analysis, uint32_t call) {
  return call == NONE ? NONE : analysis->call_roles[call].place;
}

static bool is_wanted(const void *context, uint32_t number) {
  const struct folding *folding = context;
  const struct retention_step *known = step_at(folding->retention_paths, number),
                              *wanted = &folding->wanted;
  return known->parent == wanted->parent && known->root == wanted->root &&
         known->kind == wanted->kind && known->field == wanted->field &&
         place_of(folding->analysis, known->call) == place_of(folding->analysis, wanted->call);
}

static uint32_t find_step(struct folding *folding, struct retention_step step) {
  step.heaviest_child = NONE;
  folding->wanted = step;
  const uint64_t hash = hash_add(
      hash_add(hash_add(step.kind + 1, step.parent), (uintptr_t)step.root + (uintptr_t)step.field),
      place_of(folding->analysis, step.call));
  const uint32_t number = index_find_or_add(&folding->index, hash, is_wanted, folding);
  if (number == folding->retention_paths->steps->len)
    g_array_append_val(folding->retention_paths->steps, step);
  return number;
}

static struct retention_step root_step(const struct analysis *analysis, uint32_t number) {
  const struct retainer *retainer = profile_retainer(analysis->profile, number);
  struct retention_step step = {.parent = NONE, .call = NONE, .root = "", .kind = retainer->kind};
  if (retainer->kind == MEMPROF_HOLDER_GLOBAL)
    step.root = analysis->symbols.global_names[number] ?: "a global";
  else if (retainer->kind == MEMPROF_HOLDER_MAPPING && retainer->subject)
    step.call = analysis->symbols.calls_of_frame[retainer->subject - 1].first;
  else if (retainer->subject)
    step.root = printable_interned(profile_thread_name(analysis->profile, retainer->subject));
  return step;
}

static void enter(struct folding *folding, uint32_t number, const struct stack_role *role) {
  const struct retainer *retainer = profile_retainer(folding->analysis->profile, number);
  __typeof__(folding->places) place = &folding->places[place_of(folding->analysis, role->call)];
  uint32_t at = folding->step_of_retainer[retainer->parent - 1];
  const struct block_type *type = folding->analysis->labels[retainer->subject - 1].type;
  if (!place->count++)
    at = place->step = find_step(folding, (struct retention_step){.parent = at,
                                                                  .call = role->call,
                                                                  .field = retainer->field,
                                                                  .type = type,
                                                                  .kind = MEMPROF_HOLDER_BLOCKS});
  folding->step_of_retainer[number] = at;
  struct retention_step *own = step_at(folding->retention_paths, place->step);
  own->type = block_types_agree(own->type, type);
  own->bytes += retainer->bytes;
  own->blocks += retainer->blocks;
  own->shared_blocks += retainer->kind == MEMPROF_HOLDER_SHARED ? retainer->blocks : 0;
  step_at(folding->retention_paths, at)->retained += counted_bytes(folding->analysis, retainer);
  folding->seen_before[number] = folding->seen;
  folding->seen += counted_bytes(folding->analysis, retainer);
  if (role->site != NONE)
    folding->sites_on_path[role->site]++;
}

static void leave(struct folding *folding, uint32_t number, const struct stack_role *role) {
  __typeof__(folding->places) place = &folding->places[place_of(folding->analysis, role->call)];
  place->count--;
  if (role->site == NONE || --folding->sites_on_path[role->site])
    return;
  void *key = GSIZE_TO_POINTER((size_t)place->step << 32 | role->site);
  const uint64_t weight = GPOINTER_TO_SIZE(g_hash_table_lookup(folding->weights, key)) +
                          folding->seen - folding->seen_before[number];
  g_hash_table_insert(folding->weights, key, GSIZE_TO_POINTER(weight));
  if (weight > folding->retention_paths->retained_there[role->site]) {
    folding->retention_paths->retained_there[role->site] = weight;
    folding->retention_paths->step_of_site[role->site] = place->step;
  }
}

static void fold(void *context, uint32_t number, bool is_entering) {
  struct folding *folding = context;
  const struct analysis *analysis = folding->analysis;
  const struct retainer *retainer = profile_retainer(analysis->profile, number);
  const struct stack_role *role =
      is_root(retainer) ? NULL : &analysis->stack_roles[retainer->subject - 1];
  if (role && role->call != NONE)
    (is_entering ? enter : leave)(folding, number, role);
  else if (is_entering)
    folding->step_of_retainer[number] = role ? folding->step_of_retainer[retainer->parent - 1]
                                             : find_step(folding, root_step(analysis, number));
}

// Adds each step's retained bytes to its parent's. A parent has the lower number.
static void add_up(const struct retention_paths *self) {
  for (uint32_t number = self->steps->len; number--;) {
    const struct retention_step *step = step_at(self, number);
    struct retention_step *parent = step->parent == NONE ? NULL : step_at(self, step->parent);
    if (!parent)
      continue;
    parent->retained += step->retained;
    if (parent->heaviest_child == NONE ||
        step->retained >= step_at(self, parent->heaviest_child)->retained)
      parent->heaviest_child = number;
  }
}

struct retention_paths *retention_paths_new(const struct analysis *analysis) {
  const size_t retainers = analysis->profile->retainers->len + 1, sites = analysis->sites->len + 1;
  struct retention_paths *self = g_new0(struct retention_paths, 1);
  self->steps = g_array_new(FALSE, FALSE, sizeof(struct retention_step));
  self->step_of_site = memset(g_new(uint32_t, sites), 0xff, sites * sizeof(uint32_t));
  g_autoptr(GHashTable) weights = g_hash_table_new(NULL, NULL);
  self->step_of_retainer = g_new(uint32_t, retainers);
  g_autofree uint32_t *on_path = g_new0(uint32_t, sites);
  g_autofree uint64_t *seen_before = g_new(uint64_t, retainers);
  self->retained_there = g_new0(uint64_t, sites);
  struct folding folding = {.analysis = analysis,
                            .retention_paths = self,
                            .step_of_retainer = self->step_of_retainer,
                            .sites_on_path = on_path,
                            .seen_before = seen_before,
                            .weights = weights};
  folding.places = g_malloc0_n(analysis->symbols.calls->len + 1, sizeof *folding.places);
  walk_retainers(analysis->profile, fold, &folding);
  add_up(self);
  g_free(folding.places);
  index_clear(&folding.index);
  return self;
}

void retention_paths_free(struct retention_paths *self) {
  g_array_unref(self->steps);
  g_free(self->step_of_retainer);
  g_free(self->step_of_site);
  g_free(self->retained_there);
  g_free(self);
}

GPtrArray *retention_path_to(const struct retention_paths *self, const struct analysis *analysis,
                             const struct site *site) {
  uint32_t own = NONE;
  FOR_EACH_STACK_OF(stack, analysis, site) { // An outer scope's copies of stacks have no site.
    if (analysis->stack_roles[stack].site != NONE) {
      own = self->step_of_site[analysis->stack_roles[stack].site];
      break;
    }
  }
  GPtrArray *path = g_ptr_array_new();
  if (own == NONE)
    return path;
  int length = 0;
  for (uint32_t number = own; number != NONE; number = step_at(self, number)->parent)
    length++;
  g_ptr_array_set_size(path, length);
  for (uint32_t number = own; number != NONE; number = step_at(self, number)->parent)
    path->pdata[--length] = step_at(self, number);
  const struct retention_step *step = step_at(self, own);
  for (size_t count = 0;
       count < STEPS_ONWARD && step->heaviest_child != NONE &&
       step_at(self, step->heaviest_child)->retained >= step_at(self, own)->retained / 4;
       count++)
    g_ptr_array_add(path, (void *)(step = step_at(self, step->heaviest_child)));
  return path;
}
