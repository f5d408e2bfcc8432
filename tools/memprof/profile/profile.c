#include "profile/profile.h"

#include "profile/resident.h"
#include "profile/retainers.h"
#include "profile/runs.h"
#include "profile/symbol_table.h"
#include "support/large_memory.h"

#include <string.h>

static void free_module(void *pointer) {
  struct module *module = pointer;
  g_free(module->path);
  g_free(module->build_id);
  g_array_unref(module->code);
  g_free(module);
}

static void clear_stack(void *stack) { g_free(((struct stack *)stack)->buckets); }

static void clear_process(void *pointer) {
  struct process *process = pointer;
  g_free(process->command);
  g_free(process->name);
  g_array_unref(process->points);
}

struct profile *profile_new(void) {
  struct profile *profile = g_new0(struct profile, 1);
  profile->modules = g_ptr_array_new_with_free_func(free_module);
  profile->frames = g_array_new(FALSE, FALSE, sizeof(struct frame));
  profile->stacks = g_array_new(FALSE, FALSE, sizeof(struct stack));
  g_array_set_clear_func(profile->stacks, clear_stack);
  profile->stack_frames = g_array_sized_new(FALSE, FALSE, sizeof(uint32_t), 1);
  profile->processes = g_array_new(FALSE, FALSE, sizeof(struct process));
  g_array_set_clear_func(profile->processes, clear_process);
  profile->images = images_new();
  profile->folders = g_ptr_array_new_with_free_func(g_free);
  profile->timeline = g_array_new(FALSE, FALSE, sizeof(struct memprof_moment));
  profile->thread_names = g_ptr_array_new_with_free_func(g_free);
  profile->thread_name_numbers = g_hash_table_new(g_str_hash, g_str_equal);
  profile->threads = g_array_new(FALSE, FALSE, sizeof(struct memprof_thread));
  profile->missing = g_array_new(FALSE, FALSE, sizeof(struct memprof_owed));
  profile->resident =
      (struct resident){.is_recorded = true,
                        .rss_samples = g_array_new(FALSE, FALSE, sizeof(struct memprof_picture)),
                        .named = g_array_new(FALSE, FALSE, sizeof(struct memprof_named))};
  profile->retainers = g_array_new(FALSE, FALSE, sizeof(struct retainer));
  profile->pools = g_ptr_array_new_with_free_func((GDestroyNotify)profile_free);
  profile->scopes = scopes_new();
  profile->suppression_texts = g_ptr_array_new_with_free_func(g_free);
  profile->suppression_numbers = g_hash_table_new(g_str_hash, g_str_equal);
  profile->allocating_calls = g_hash_table_new(NULL, NULL);
  profile->command = g_bytes_new(NULL, 0);
  profile->modules_by_identity = g_hash_table_new(g_str_hash, g_str_equal);
  profile->processes_by_frame = g_hash_table_new(NULL, NULL);
  profile->symbol_table = symbol_table_new();
  profile->has_extension = profile->has_accesses = profile->has_densities = true;
  return profile;
}

void profile_free(struct profile *profile) {
  if (!profile)
    return;
  g_ptr_array_unref(profile->modules);
  g_ptr_array_unref(profile->folders);
  g_ptr_array_unref(profile->thread_names);
  g_hash_table_unref(profile->thread_name_numbers);
  GArray *arrays[] = {profile->frames,         profile->stacks,
                      profile->stack_frames,   profile->processes,
                      profile->timeline,       profile->threads,
                      profile->missing,        profile->resident.rss_samples,
                      profile->resident.named, profile->retainers,
                      profile->images};
  for (size_t index = 0; index < G_N_ELEMENTS(arrays); index++)
    g_array_unref(arrays[index]);
  measure_table_clear(&profile->measures);
  size_histograms_clear(&profile->sizes);
  inspection_clear(&profile->inspection);
  scopes_clear(&profile->scopes);
  idle_clear(&profile->idle);
  g_ptr_array_unref(profile->pools);
  g_ptr_array_unref(profile->suppression_texts);
  g_hash_table_unref(profile->suppression_numbers);
  g_hash_table_unref(profile->allocating_calls);
  g_free(profile->pool_name);
  g_bytes_unref(profile->command);
  g_hash_table_unref(profile->modules_by_identity);
  g_hash_table_unref(profile->processes_by_frame);
  g_hash_table_unref(profile->symbol_table);
  index_clear(&profile->frame_index);
  index_clear(&profile->stack_index);
  index_clear(&profile->retainer_index);
  g_free(profile);
}

// A module is identified by its build id, or else by its path, or else by the address and size of
// its code.
static char *identity_of(const struct module *module, struct code_range code) {
  if (*module->build_id)
    return g_strconcat("id ", module->build_id, NULL);
  if (module->path)
    return g_strdup_printf("path %lx %s", module->stamp.fingerprint, module->path);
  return g_strdup_printf("code %d %lx %lx", module->has_file_offsets, code.address, code.size);
}

const struct module *profile_find_module(const struct profile *profile,
                                         const struct module *module) {
  return g_hash_table_lookup(profile->modules_by_identity, module->identity);
}

const struct process *process_of_frame(const struct profile *profile, uint32_t frame) {
  const size_t number = profile->options.processes
                            ? GPOINTER_TO_SIZE(g_hash_table_lookup(profile->processes_by_frame,
                                                                   GUINT_TO_POINTER(frame)))
                            : 0;
  return number ? profile_process(profile, number - 1) : NULL;
}

const struct process *process_of_stack(const struct profile *profile, const struct stack *stack) {
  return stack->depth
             ? process_of_frame(profile, profile_frames_of(profile, stack)[stack->depth - 1])
             : NULL;
}

// No real module has more code ranges. The limit bounds a quadratic search in a corrupt profile.
enum { CODE_RANGE_LIMIT = 64 };

struct module *profile_add_module(struct profile *profile, const struct module *wanted,
                                  struct code_range code) {
  g_autofree char *identity = identity_of(wanted, code);
  struct module *module = g_hash_table_lookup(profile->modules_by_identity, identity);
  if (!module) {
    module = g_memdup2(wanted, sizeof *wanted);
    module->path = NULL;
    module->build_id = g_strdup(wanted->build_id);
    module->code = g_array_new(FALSE, FALSE, sizeof code);
    module->number = profile->modules->len;
    g_ptr_array_add(profile->modules, module);
    module->identity = g_intern_string(identity);
    g_hash_table_insert(profile->modules_by_identity, (char *)module->identity, module);
  }
  module->path = module->path ?: g_strdup(wanted->path);
  module->stamp.load_date = MIN(module->stamp.load_date, wanted->stamp.load_date);
  module->is_program |= wanted->is_program;
  for (size_t index = 0; index < module->code->len; index++)
    if (g_array_index(module->code, struct code_range, index).address == code.address)
      return module;
  if (module->code->len < CODE_RANGE_LIMIT)
    g_array_append_val(module->code, code);
  return module;
}

uint32_t profile_add_frame(struct profile *profile, struct frame frame) {
  return index_intern(&profile->frame_index, profile->frames, &frame, sizeof frame);
}

// Reserves memory in an empty array.
static void make_room(GArray *array, size_t count) {
  const size_t size = g_array_get_element_size(array);
  with_huge_pages(g_array_set_size(array, (guint)count)->data, count * size);
  array->len = 0;
}

void profile_expect_stacks(struct profile *profile, size_t count, size_t frame_count) {
  if (profile->stacks->len || MAX(count, frame_count) > G_MAXINT)
    return;
  make_room(profile->stacks, count);
  make_room(profile->stack_frames, frame_count);
  // The extra rows are for stacks that only map memory, and for cut stacks.
  measure_table_reserve(&profile->measures, count + count / 16);
  index_reserve(&profile->stack_index, count);
}

struct stack_query {
  const struct profile *profile;
  const uint32_t *frames;
  size_t depth;
  uint64_t flags, thread_name;
  uint32_t scope_path;
};

static bool is_stack(const void *wanted, uint32_t number) {
  const struct stack_query *query = wanted;
  const struct stack *stack = profile_stack(query->profile, number);
  return stack->depth == query->depth && stack->flags == query->flags &&
         stack->thread_name == query->thread_name && stack->scope_path == query->scope_path &&
         !memcmp(profile_frames_of(query->profile, stack), query->frames,
                 query->depth * sizeof *query->frames);
}

uint32_t profile_add_stack(struct profile *profile, const uint32_t *frames, size_t depth,
                           uint64_t flags, uint64_t thread_name) {
  return profile_add_scoped_stack(profile, frames, depth, flags, thread_name, 0);
}

uint32_t profile_add_scoped_stack(struct profile *profile, const uint32_t *frames, size_t depth,
                                  uint64_t flags, uint64_t thread_name, uint32_t scope_path) {
  uint64_t hash = hash_add(flags, thread_name << 8 ^ (uint64_t)scope_path << 32);
  for (size_t index = 0; index < depth; index += 2)
    hash = hash_add(hash, (index + 1 < depth ? (uint64_t)frames[index + 1] << 32 : 0) +
                              frames[index] + 1);
  uint32_t number = index_find_or_add(
      &profile->stack_index, hash, is_stack,
      &(struct stack_query){profile, frames, depth, flags, thread_name, scope_path});
  if (number == profile->stacks->len) {
    const struct stack stack = {.flags = flags,
                                .thread_name = (uint32_t)thread_name,
                                .scope_path = scope_path,
                                .first_frame = profile->stack_frames->len,
                                .depth = (uint16_t)depth};
    measure_table_add_row(&profile->measures);
    g_array_append_val(profile->stacks, stack);
    g_array_append_vals(profile->stack_frames, frames, (guint)depth);
  }
  return number;
}

uint64_t profile_add_thread_name(struct profile *profile, const char *name) {
  size_t number = GPOINTER_TO_SIZE(g_hash_table_lookup(profile->thread_name_numbers, name));
  if (number)
    return number;
  g_ptr_array_add(profile->thread_names, g_strdup(name));
  number = profile->thread_names->len;
  g_hash_table_insert(profile->thread_name_numbers, profile->thread_names->pdata[number - 1],
                      GSIZE_TO_POINTER(number));
  return number;
}

static int busier_first(const void *left, const void *right) {
  const struct memprof_thread *first = left, *second = right;
  return (first->bytes < second->bytes) - (first->bytes > second->bytes);
}

// Removes the missing processes whose profile is among the inputs. An entry without an identity is
// matched by process id, with a program image that did not end in exec.
static void drop_found_processes(struct profile *profile) {
  g_autoptr(GHashTable) identities = g_hash_table_new(NULL, NULL),
                        ids = g_hash_table_new(NULL, NULL);
  for (size_t index = 0; index < profile->processes->len; index++) {
    const struct memprof_run *run = &profile_process(profile, index)->run;
    g_hash_table_add(identities, GSIZE_TO_POINTER(run->identity));
    if (run->process_id && !(run->flags & MEMPROF_RUN_REPLACED))
      g_hash_table_add(ids, GSIZE_TO_POINTER(run->process_id));
  }
  g_autoptr(GHashTable) listed = g_hash_table_new(NULL, NULL);
  for (guint index = profile->missing->len; index--;) {
    const struct memprof_owed missing = g_array_index(profile->missing, struct memprof_owed, index);
    if (g_hash_table_contains(missing.identity ? identities : ids,
                              GSIZE_TO_POINTER(missing.identity ?: missing.process_id)) ||
        !g_hash_table_add(listed, GSIZE_TO_POINTER(missing.process_id)))
      g_array_remove_index_fast(profile->missing, index);
  }
}

static int higher_peak_first(const void *left, const void *right) {
  const uint64_t first = (*(struct profile *const *)left)->highest_peak,
                 second = (*(struct profile *const *)right)->highest_peak;
  return (first < second) - (first > second);
}

void profile_finish(struct profile *profile) {
  enum { THREADS_KEPT = 8 };
  g_array_sort(profile->threads, busier_first);
  g_array_set_size(profile->threads, MIN(profile->threads->len, THREADS_KEPT));
  drop_found_processes(profile);
  judge_runs(profile->images, &profile->run);
  retainers_finish(profile);
  resident_finish(&profile->resident);
  idle_finish(&profile->idle);
  g_ptr_array_sort(profile->pools, higher_peak_first);
}

struct measures stack_measures(const struct profile *profile, size_t number) {
  struct measures measures = measure_table_get(&profile->measures, number);
  measures.figures.flags = profile_stack(profile, number)->flags;
  measures.figures.thread_name = profile_stack(profile, number)->thread_name;
  return measures;
}

uint64_t *profile_stack_keys(const struct profile *profile) {
  g_autofree uint64_t *of_modules = g_new(uint64_t, profile->modules->len + 1);
  uint64_t *keys = g_new(uint64_t, profile->stacks->len + 1);
  for (size_t number = 0; number < profile->modules->len; number++) {
    const struct module *module = profile->modules->pdata[number];
    of_modules[number] = hash_text(0, module->identity);
  }
  for (size_t number = 0; number < profile->stacks->len; number++) {
    const struct stack *stack = profile_stack(profile, number);
    uint64_t key = hash_add(hash_text(1, profile_thread_name(profile, stack->thread_name)),
                            stack->flags & MEMPROF_STACK_CUT);
    for (size_t depth = 0; depth < stack->depth; depth++) {
      const struct frame *frame = profile_frame(profile, profile_frames_of(profile, stack)[depth]);
      key = hash_add(hash_add(key, frame->module ? of_modules[frame->module->number] : 0),
                     frame->address);
    }
    keys[number] = hash_scope_path(key, &profile->scopes, stack->scope_path);
  }
  return keys;
}
