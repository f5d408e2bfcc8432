#include "serve/counters.h"

#include "export/pprof.h"
#include "views/notes.h"

enum {
  // Processes come and go for ever, and generated code has new addresses in each. Further stacks
  // count as ALL_FOLDED, which bounds the server's memory.
  STACK_LIMIT = 1 << 20,
  NOTE_LIMIT = 16, // Processes mostly have the same notes, apart from the numbers in them.
  // Collectors give up after about 10 s. Last profiles that take longer wait for the next update.
  ENDED_MICROSECONDS = 3 * G_USEC_PER_SEC,
};

// What one stack of one process has allocated.
struct process_stack {
  uint64_t key;                   // From profile_stack_keys().
  int64_t counted[INUSE_OBJECTS]; // What has been added to the counters.
  int64_t latest[INUSE_OBJECTS];  // In the profile that is being read. Stacks may share a key.
};

struct counted_process {
  GArray *stacks; // Of process_stack.
  struct index index;
  uint64_t last_update; // The last `update_count` at which its blocks counted as in use.
};

static void free_process(void *pointer) {
  struct counted_process *process = pointer;
  g_array_unref(process->stacks);
  index_clear(&process->index);
  g_free(process);
}

struct stack_query {
  const struct counters *counters;
  const uint32_t *locations;
  size_t depth;
};

static bool is_stack(const void *wanted, uint32_t number) {
  const struct stack_query *query = wanted;
  const struct counted_stack *stack = counted_stack(query->counters, number);
  return stack->depth == query->depth &&
         !memcmp(counted_locations(query->counters, stack), query->locations,
                 query->depth * sizeof *query->locations);
}

// Returns the number of the stack with these locations, adding it if it is new.
static uint32_t add_stack(struct counters *self, const uint32_t *locations, size_t depth,
                          uint32_t folded) {
  uint64_t hash = 0;
  for (size_t index = 0; index < depth; index++)
    hash = hash_add(hash + 1, locations[index]);
  const uint32_t number = index_find_or_add(&self->stack_index, hash, is_stack,
                                            &(struct stack_query){self, locations, depth});
  if (number == self->stacks->len) {
    const struct counted_stack stack = {self->stack_locations->len, (uint32_t)depth, folded};
    g_array_append_val(self->stacks, stack);
    g_array_append_vals(self->stack_locations, locations, (guint)depth);
    g_array_set_size(self->values, self->stacks->len);
  }
  return number;
}

struct counters *counters_new(void) {
  struct counters *self = g_new(struct counters, 1);
  *self = (struct counters){.stacks = g_array_new(FALSE, FALSE, sizeof(struct counted_stack)),
                            .values = g_array_new(FALSE, TRUE, sizeof(struct go_values)),
                            .stack_locations = g_array_new(FALSE, FALSE, sizeof(uint32_t)),
                            .notes = g_ptr_array_new_with_free_func(g_free),
                            .numbers_by_key = g_hash_table_new(NULL, NULL),
                            .processes = g_hash_table_new_full(NULL, NULL, NULL, free_process)};
  pprof_frames_init(&self->frames);
  return self;
}

void counters_free(struct counters *self) {
  pprof_frames_clear(&self->frames);
  g_array_unref(self->stacks);
  g_array_unref(self->values);
  g_array_unref(self->stack_locations);
  g_ptr_array_unref(self->notes);
  index_clear(&self->stack_index);
  g_hash_table_unref(self->numbers_by_key);
  g_hash_table_unref(self->processes);
  g_queue_clear_full(&self->ended, g_free);
  g_free(self);
}

// Returns the counters' number for a stack of the analysis. `room` is scratch space.
static uint32_t find_stack(struct counters *self, const struct analysis *analysis, uint32_t stack,
                           GArray *room) {
  if (!self->stacks->len)
    add_stack(self, &(uint32_t){pprof_artificial_location(&self->frames, FOLDED_FRAME)}, 1,
              ALL_FOLDED);
  const uint32_t site[] = {pprof_location_of_call(&self->frames, analysis->stack_roles[stack].call),
                           *counted_locations(self, counted_stack(self, ALL_FOLDED))};
  const uint32_t folded = add_stack(self, site, G_N_ELEMENTS(site), ALL_FOLDED);
  pprof_append_stack(&self->frames, stack, g_array_set_size(room, 0));
  return add_stack(self, (const uint32_t *)room->data, room->len, folded);
}

// Returns the record of a process, adding it if it is new.
static struct counted_process *process_with(struct counters *self, uint64_t identity) {
  struct counted_process *process =
      g_hash_table_lookup(self->processes, GSIZE_TO_POINTER(identity));
  if (!process) {
    process = g_new0(struct counted_process, 1);
    process->stacks = g_array_new(FALSE, FALSE, sizeof(struct process_stack));
    g_hash_table_insert(self->processes, GSIZE_TO_POINTER(identity), process);
  }
  return process;
}

// As find_stack(), but cached by the stack's key, and within STACK_LIMIT.
static uint32_t number_of(struct counters *self, const struct analysis *analysis, uint32_t stack,
                          uint64_t key, GArray *room) {
  void *number = g_hash_table_lookup(self->numbers_by_key, GSIZE_TO_POINTER(key));
  if (!number && g_hash_table_size(self->numbers_by_key) < STACK_LIMIT) {
    number = GUINT_TO_POINTER(find_stack(self, analysis, stack, room));
    g_hash_table_insert(self->numbers_by_key, GSIZE_TO_POINTER(key), number);
  }
  return GPOINTER_TO_UINT(number);
}

// Adds what the process has allocated since its last profile, and if `is_running` what it holds.
static void count_stacks(struct counters *self, const struct analysis *analysis,
                         struct counted_process *process, bool is_running) {
  g_autofree uint64_t *keys = profile_stack_keys(analysis->profile);
  g_autoptr(GArray) room = g_array_new(FALSE, FALSE, sizeof(uint32_t));
  pprof_frames_use(&self->frames, analysis);
  for (size_t number = 0; number < process->stacks->len; number++)
    memset(g_array_index(process->stacks, struct process_stack, number).latest, 0,
           sizeof(int64_t[INUSE_OBJECTS]));
  FOR_EACH_STACK(stack, analysis) {
    const uint32_t number = number_of(self, analysis, stack, keys[stack], room),
                   own_number =
                       index_intern(&process->index, process->stacks,
                                    &(struct process_stack){.key = keys[stack]}, sizeof(uint64_t));
    struct process_stack *own = &g_array_index(process->stacks, struct process_stack, own_number);
    int64_t *values = g_array_index(self->values, struct go_values, number).of;
    for (enum pprof_column column = 0; column < INUSE_OBJECTS; column++) {
      own->latest[column] =
          add_clamped(own->latest[column], pprof_go_value(analysis, stack, column));
      const int64_t rise = MAX(own->latest[column] - own->counted[column], 0);
      own->counted[column] += rise;
      values[column] = add_clamped(values[column], rise);
    }
    for (enum pprof_column column = INUSE_OBJECTS; is_running && column < SERVED_COLUMNS; column++)
      values[column] = add_clamped(values[column], pprof_go_value(analysis, stack, column));
  }
}

static void add_notes(struct counters *self, const struct analysis *analysis) {
  g_autoptr(GPtrArray) notes = notes_of(analysis);
  for (size_t index = 0; index < notes->len && self->notes->len < NOTE_LIMIT; index++)
    if (!g_ptr_array_find_with_equal_func(self->notes, notes->pdata[index], g_str_equal, NULL))
      g_ptr_array_add(self->notes, g_strdup(notes->pdata[index]));
}

// Counts the last profile of a process, unless it was deleted or another has taken its name.
static void count_ended(struct counters *self, const struct source *source,
                        struct ended_profile *ended) {
  g_autoptr(owned_analysis) analysis =
      analysis_load((char *[]){ended->path, NULL}, &source->options, NULL, NULL);
  if (analysis && profile_process(analysis->profile, 0)->run.identity == ended->identity)
    count_stacks(self, analysis, process_with(self, ended->identity), false);
  g_hash_table_remove(self->processes, GSIZE_TO_POINTER(ended->identity));
}

// Counts the profile of a process that was running a moment ago. If it has called exec since, its
// file may be gone or be that of its next program, and its last profile is counted later.
static bool count_running(struct counters *self, const struct source *source, char *path,
                          GError **error) {
  g_autoptr(GError) failure = NULL;
  g_autoptr(owned_analysis) analysis =
      analysis_load((char *[]){path, NULL}, &source->options, NULL, &failure);
  if (!analysis)
    return !g_file_test(path, G_FILE_TEST_EXISTS) || FAILURE(error, "%s", failure->message);
  const struct memprof_run *run = &profile_process(analysis->profile, 0)->run;
  struct counted_process *process = process_with(self, run->identity);
  count_stacks(self, analysis, process, !run->end && process->last_update != self->update_count);
  process->last_update = self->update_count;
  self->sample_interval = MAX(self->sample_interval, run->sample_interval);
  self->has_idle |= metric_is_in(analysis->profile, METRIC_IDLE);
  self->lacks_idle |= analysis->profile->idle.facts.status > MEMPROF_IDLE_TOO_SHORT;
  add_notes(self, analysis);
  return true;
}

// The ended processes are fetched first. So none of them is among the running ones, and its record
// can be dropped.
bool counters_update(struct counters *self, const struct source *source, GError **error) {
  if (source->take_ended)
    source->take_ended(source->context, &self->ended);
  g_autoptr(GPtrArray) paths = source->refresh(source->context);
  self->update_count++;
  self->has_idle = self->lacks_idle = false;
  g_ptr_array_set_size(self->notes, 0);
  for (size_t number = 0; number < self->values->len; number++) {
    int64_t *values = g_array_index(self->values, struct go_values, number).of;
    values[INUSE_OBJECTS] = values[INUSE_SPACE] = values[IDLE_SPACE] = 0;
  }
  for (size_t index = 0; index < paths->len; index++)
    if (!count_running(self, source, paths->pdata[index], error))
      return false;
  const gint64 deadline = g_get_monotonic_time() + ENDED_MICROSECONDS;
  while (self->ended.length && g_get_monotonic_time() < deadline) {
    g_autofree struct ended_profile *ended = g_queue_pop_head(&self->ended);
    count_ended(self, source, ended);
  }
  return (paths->len && self->stacks->len) ||
         FAILURE(error, "no running process has recorded anything yet, or its profile cannot be "
                        "written");
}
