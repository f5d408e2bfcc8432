#include "serve/folding.h"

#include <math.h>

// The limits are divided into shares, so that early stacks cannot use up the room of later ones.
enum share {
  FOR_ANY,    // Any stack, the heaviest first.
  FOR_HEAVY,  // Stacks that turn out to be heavy once FOR_ANY is full.
  FOR_SITES,  // The samples into which the stacks of a site are folded.
  FOR_IN_USE, // Further stacks with blocks in use. They show no allocations, and so may change.
  SHARE_COUNT
};
static const size_t eighths[SHARE_COUNT] = {5, 1, 1, 1};

enum {
  SAMPLE_LIMIT = 16000 - 1, // One is for ALL_FOLDED.
  // The rest of the 4 MiB is for the notes, the program's mapping and the fixed fields.
  BYTE_LIMIT = (4 << 20) - (64 << 10),
  NOTE_BYTE_LIMIT = 32 << 10,
  // A stack is heavy if it has one in this many of all allocations or bytes allocated. No more
  // stacks than FOR_HEAVY has room for can be that at one time.
  HEAVY_RATIO = 1000,
};

// Upper bounds on encoded sizes in bytes, without texts. An id or a string's index is below 2^21,
// since each stands for at least two bytes of the profile.
enum {
  ID_BYTES = 3,
  SAMPLE_BYTES = 12 + 10 * SERVED_COLUMNS,
  LOCATION_BYTES = 24,
  LINE_BYTES = 18,
  FUNCTION_BYTES = 32,
  MAPPING_BYTES = 48,
  STRING_BYTES = 6,
};

struct usage {
  size_t samples, bytes;
};

struct stack_state {
  int64_t placed[INUSE_OBJECTS]; // Its allocations that some sample has shown.
  struct go_values shown;        // Its own sample.
  bool is_kept;                  // Whether it has a sample for good.
  bool is_shown_in_use;          // Whether it has one in this profile, from FOR_IN_USE.
};

struct folding {
  const struct counters *counters;
  GArray *states; // Of stack_state.
  struct usage usage[SHARE_COUNT];
  // The locations, functions, mappings and texts whose size has been charged to a share: for good,
  // and for this profile only. Each is a text's address or an entry_key().
  GHashTable *charged, *charged_for_now;
  GPtrArray *on_trial; // Those that the stack being admitted has added.
};

struct folding *folding_new(const struct counters *counters) {
  struct folding *self = g_new(struct folding, 1);
  *self = (struct folding){.counters = counters,
                           .states = g_array_new(FALSE, TRUE, sizeof(struct stack_state)),
                           .charged = g_hash_table_new(NULL, NULL),
                           .charged_for_now = g_hash_table_new(NULL, NULL),
                           .on_trial = g_ptr_array_new()};
  return self;
}

void folding_free(struct folding *self) {
  g_array_unref(self->states);
  g_hash_table_unref(self->charged);
  g_hash_table_unref(self->charged_for_now);
  g_ptr_array_unref(self->on_trial);
  g_free(self);
}

static struct stack_state *state_of(const struct folding *self, size_t number) {
  return &g_array_index(self->states, struct stack_state, number);
}

enum entry_kind { LOCATION = 1, FUNCTION, MAPPING };

// A key for an entry of the table of frames. No text has such an address.
static void *entry_key(enum entry_kind kind, uint32_t number) {
  return GSIZE_TO_POINTER((uint64_t)kind << 60 | number);
}

// Adds `key` to `set` and returns true, unless its size has been charged already.
static bool is_first_use(struct folding *self, GHashTable *set, const void *key) {
  if (g_hash_table_contains(self->charged, key) || !g_hash_table_add(set, (void *)key))
    return false;
  g_ptr_array_add(self->on_trial, (void *)key);
  return true;
}

static size_t charge_text(struct folding *self, GHashTable *set, const char *text) {
  return text && is_first_use(self, set, text) ? STRING_BYTES + strlen(text) : 0;
}

// Returns the most bytes that a location adds to the profile, with all that it refers to.
static size_t charge_location(struct folding *self, GHashTable *set, uint32_t number) {
  if (!is_first_use(self, set, entry_key(LOCATION, number)))
    return 0;
  const struct pprof_frames *frames = &self->counters->frames;
  const struct pprof_location *location = PPROF_ENTRY(frames, location, number);
  const struct pprof_mapping *mapping = PPROF_ENTRY(frames, mapping, location->mapping);
  size_t bytes = LOCATION_BYTES + (size_t)LINE_BYTES * location->line_count;
  if (is_first_use(self, set, entry_key(MAPPING, location->mapping)))
    bytes += MAPPING_BYTES + charge_text(self, set, mapping->path) +
             charge_text(self, set, mapping->build_id);
  for (uint32_t line = 0; line < location->line_count; line++) {
    const uint32_t callee = PPROF_ENTRY(frames, line, location->first_line + line)->function;
    const struct pprof_function *function = PPROF_ENTRY(frames, function, callee);
    if (is_first_use(self, set, entry_key(FUNCTION, callee)))
      bytes += FUNCTION_BYTES + charge_text(self, set, function->name) +
               charge_text(self, set, function->system_name) +
               charge_text(self, set, function->file);
  }
  return bytes;
}

// Charges a stack's sample to a share, and returns true, if the share has room for it.
static bool admit(struct folding *self, size_t number, enum share share) {
  struct usage *usage = &self->usage[share];
  const struct counted_stack *stack = counted_stack(self->counters, number);
  const size_t byte_limit = BYTE_LIMIT * eighths[share] / 8;
  size_t bytes = usage->bytes + SAMPLE_BYTES + (size_t)ID_BYTES * stack->depth;
  if (usage->samples >= SAMPLE_LIMIT * eighths[share] / 8)
    return false;
  GHashTable *set = share == FOR_IN_USE ? self->charged_for_now : self->charged;
  g_ptr_array_set_size(self->on_trial, 0);
  for (size_t depth = 0; depth < stack->depth && bytes <= byte_limit; depth++)
    bytes += charge_location(self, set, counted_locations(self->counters, stack)[depth]);
  if (bytes <= byte_limit) {
    *usage = (struct usage){usage->samples + 1, bytes};
    return true;
  }
  for (size_t index = 0; index < self->on_trial->len; index++)
    g_hash_table_remove(set, self->on_trial->pdata[index]);
  return false;
}

// A stack that has no sample of its own.
struct candidate {
  uint32_t number;
  // Its largest fraction of a total: of the two for allocations, and of the two for blocks in use.
  float allocated, in_use;
};

static int heavier_first(const void *left, const void *right) {
  const struct candidate *first = left, *second = right;
  return COMPARE(MAX(second->allocated, second->in_use), MAX(first->allocated, first->in_use));
}

static int more_in_use_first(const void *left, const void *right) {
  return COMPARE(((const struct candidate *)right)->in_use,
                 ((const struct candidate *)left)->in_use);
}

// Returns the stacks that have figures and no sample, the heaviest first. In a profile of a change,
// a fall weighs as much as a rise.
static GArray *list_candidates(const struct folding *self, const GArray *values) {
  double totals[SERVED_COLUMNS] = {0};
  FOR_EACH_IN(values, go_values, own) {
    for (enum pprof_column column = 0; column < SERVED_COLUMNS; column++)
      totals[column] += fabs((double)own->of[column]);
  }
  GArray *candidates = g_array_new(FALSE, FALSE, sizeof(struct candidate));
  for (uint32_t number = 0; number < values->len; number++) {
    const int64_t *own = g_array_index(values, struct go_values, number).of;
    float parts[SERVED_COLUMNS];
    for (enum pprof_column column = 0; column < SERVED_COLUMNS; column++)
      parts[column] = (float)(fabs((double)own[column]) / MAX(totals[column], 1));
    const struct candidate candidate = {number, MAX(parts[ALLOC_OBJECTS], parts[ALLOC_SPACE]),
                                        MAX(parts[INUSE_OBJECTS], parts[INUSE_SPACE])};
    if (!state_of(self, number)->is_kept && candidate.allocated + candidate.in_use > 0)
      g_array_append_val(candidates, candidate);
  }
  g_array_sort(candidates, heavier_first);
  return candidates;
}

// Decides which stacks get a sample in this profile.
static void choose_samples(struct folding *self, const GArray *values) {
  g_autoptr(GArray) candidates = list_candidates(self, values);
  FOR_EACH_IN(candidates, candidate, candidate) {
    const uint32_t number = candidate->number, site = counted_stack(self->counters, number)->folded;
    state_of(self, number)->is_kept =
        admit(self, number, FOR_ANY) ||
        (candidate->allocated * HEAVY_RATIO >= 1 && admit(self, number, FOR_HEAVY));
    if (!state_of(self, number)->is_kept && !state_of(self, site)->is_kept)
      state_of(self, site)->is_kept = admit(self, site, FOR_SITES);
  }
  self->usage[FOR_IN_USE] = (struct usage){0, 0};
  g_hash_table_remove_all(self->charged_for_now);
  g_array_sort(candidates, more_in_use_first);
  FOR_EACH_IN(candidates, candidate, candidate) {
    struct stack_state *state = state_of(self, candidate->number);
    state->is_shown_in_use =
        !state->is_kept && candidate->in_use > 0 && admit(self, candidate->number, FOR_IN_USE);
  }
}

static bool is_zero(const struct go_values *values) {
  return memcmp(values, &(struct go_values){{0}}, sizeof *values) == 0;
}

// Adds a stack's new allocations and its blocks in use to the samples that stand for it. Returns
// whether it had to be folded.
static bool place(struct folding *self, uint32_t number, const struct go_values *values) {
  uint32_t kept = number;
  while (!state_of(self, kept)->is_kept)
    kept = counted_stack(self->counters, kept)->folded;
  struct stack_state *state = state_of(self, number);
  int64_t *allocated = state_of(self, kept)->shown.of,
          *in_use = state->is_shown_in_use ? state->shown.of : allocated;
  for (enum pprof_column column = 0; column < INUSE_OBJECTS; column++) {
    allocated[column] = add_clamped(allocated[column], values->of[column] - state->placed[column]);
    state->placed[column] = values->of[column];
  }
  for (enum pprof_column column = INUSE_OBJECTS; column < SERVED_COLUMNS; column++)
    in_use[column] = add_clamped(in_use[column], values->of[column]);
  return kept != number && !is_zero(values);
}

// Adds as many of the notes as fit.
static void add_notes(const struct folding *self, struct pprof_message *message) {
  const GPtrArray *notes = self->counters->notes;
  for (size_t index = 0, bytes = 0; index < notes->len; index++)
    if ((bytes += STRING_BYTES + ID_BYTES + strlen(notes->pdata[index])) <= NOTE_BYTE_LIMIT)
      pprof_add_comment(message, notes->pdata[index]);
}

void folding_fill(struct folding *self, const GArray *values, struct pprof_message *message) {
  g_array_set_size(self->states, values->len);
  state_of(self, ALL_FOLDED)->is_kept = true;
  choose_samples(self, values);
  bool has_folded = false;
  for (uint32_t number = 0; number < values->len; number++)
    has_folded |= place(self, number, &g_array_index(values, struct go_values, number));
  for (uint32_t number = 0; number < values->len; number++) {
    const struct counted_stack *stack = counted_stack(self->counters, number);
    struct stack_state *state = state_of(self, number);
    if (!is_zero(&state->shown))
      pprof_add_sample(message, counted_locations(self->counters, stack), stack->depth,
                       state->shown.of);
    state->shown.of[INUSE_OBJECTS] = state->shown.of[INUSE_SPACE] = state->shown.of[IDLE_SPACE] = 0;
    state->is_shown_in_use = false;
  }
  if (has_folded)
    pprof_add_comment(
        message, "To keep the profile small, the lightest stacks are summed under " FOLDED_FRAME
                 ". The totals are exact.");
  add_notes(self, message);
}
