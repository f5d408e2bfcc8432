// What the reader of an HTML report can narrow it to: processes, thread names, scopes and types.
// Each gets a number, and each row of the table of stacks carries those numbers.

#include "analysis/sites/site_types.h"
#include "export/html_builder.h"
#include "profile/processes.h"
#include "support/text.h"
#include "views/layout.h"
#include "views/summary.h"

// These bound the report's size, and the time to match each type against all the others.
enum { PROCESS_LIMIT = 200, TYPE_LIMIT = 100, SHARE_LIMIT = 200 * 1000 };

// The images of one process share a choice, as with `--process PID`. The one with the highest peak
// names it. Two runs have no ids in common, so a comparison goes by name.
static const char *process_choice(const struct builder *builder, const struct process *process) {
  if (builder->first_side == BEFORE)
    return printable_interned(process->name);
  return g_hash_table_lookup(builder->process_labels, GSIZE_TO_POINTER(process->run.process_id))
             ?: process_label(process);
}

uint32_t process_number(struct builder *builder, const struct process *process) {
  return text_number(&builder->processes, process_choice(builder, process));
}

// What `--process` takes to select the process, or NULL.
static json_t *json_pattern(const struct builder *builder, const struct process *process) {
  return builder->first_side == BEFORE ? json_string(printable_interned(process->name))
         : process->run.process_id     ? json_sprintf("%lu", process->run.process_id)
                                       : NULL;
}

static json_t *json_process(struct builder *builder, enum side side,
                            const struct process *process) {
  const bool is_known = !is_unrecorded(builder->analyses[side]->profile);
  g_autofree char *end = describe_end(process), *command = printable(process->command ?: "");
  return json_pack("{si ss so? sb ss so? so? ss}", "number", process_number(builder, process),
                   "name", process_label(process), "pattern", json_pattern(builder, process),
                   "isOld", side == BEFORE, "command", command, "peak",
                   is_known ? json_amount(process->peak_bytes) : NULL, "allocations",
                   is_known ? json_amount(process->allocations) : NULL, "end", end ?: "");
}

json_t *json_processes(struct builder *builder) {
  json_t *array = json_array();
  FOR_EACH_SIDE(side, builder) {
    const struct profile *profile = builder->analyses[side]->profile;
    g_autoptr(GPtrArray) order = rank_processes(profile);
    for (size_t rank = order->len; rank--;) {
      const struct process *process = order->pdata[rank];
      if (process->run.process_id)
        g_hash_table_insert(builder->process_labels, GSIZE_TO_POINTER(process->run.process_id),
                            (char *)process_label(process));
    }
    // A comparison sums the processes of each name, and so needs them all.
    const size_t limit = builder->first_side == BEFORE ? order->len : PROCESS_LIMIT;
    for (size_t rank = 0; profile->has_extension && rank < MIN(order->len, limit); rank++)
      json_array_append_new(array, json_process(builder, side, order->pdata[rank]));
  }
  return array;
}

// Whether the report lets its reader choose a scope. With --scope, that choice has been made.
static bool offers_scopes(const struct builder *builder) {
  return !builder->analyses[AFTER]->options->scopes;
}

static uint32_t scope_number(struct builder *builder, const struct scopes *scopes, size_t scope) {
  return text_number(&builder->scopes, printable_interned(scope_at(scopes, scope)->name));
}

// The number of the stack's list of scopes in `scope_paths`. List 0 is empty.
static uint32_t scope_path_number(struct builder *builder, enum side side, uint32_t path) {
  const struct scopes *scopes = &builder->analyses[side]->profile->scopes;
  uint32_t *known = &builder->known_paths[side][path];
  if (!path || *known || !offers_scopes(builder))
    return *known;
  json_t *list = json_array();
  FOR_EACH_STEP_OF(step, scopes, path) {
    json_array_append_new(list, json_integer(scope_number(builder, scopes, step->scope)));
  }
  json_array_append_new(builder->scope_paths, list);
  return *known = (uint32_t)json_array_size(builder->scope_paths) - 1;
}

static uint32_t type_number(struct builder *builder, const struct block_type *type) {
  const uint32_t number = text_number(&builder->types, g_intern_string(block_type_name(type)));
  if (number == builder->block_types->len)
    g_ptr_array_add(builder->block_types, (void *)type);
  return number;
}

struct choices choices_of(struct builder *builder, enum side side, uint32_t number) {
  const struct analysis *analysis = builder->analyses[side];
  const struct stack *stack = profile_stack(analysis->profile, number);
  const struct process *process = process_of_stack(analysis->profile, stack);
  const char *thread = profile_thread_name(analysis->profile, stack->thread_name);
  return (struct choices){
      text_number(&builder->threads, printable_interned(thread ?: MEMPROF_OTHER_THREADS)),
      process ? process_number(builder, process) + 1 : 0,
      scope_path_number(builder, side, stack->scope_path),
      type_number(builder, analysis->labels[number].type)};
}

// What `memprof report --layout` prints for the type.
static json_t *json_layout_text(const struct analysis *analysis, const char *name) {
  g_autofree char *text = NULL;
  size_t size;
  const struct terminal plain = {open_memstream(&text, &size), "", "", "", "", 0};
  const bool is_known = print_layouts(&plain, analysis, name, 1, false, NULL);
  fclose(plain.stream);
  return is_known ? json_string(text) : NULL;
}

json_t *json_type_choices(struct builder *builder) {
  const struct analysis *analysis = builder->analyses[AFTER];
  g_autoptr(GArray) sums = sum_by_type(analysis, NULL, typed_metric(analysis));
  json_t *array = json_array();
  for (size_t rank = 0; rank < MIN(sums->len, TYPE_LIMIT); rank++) {
    const char *name = g_array_index(sums, struct type_sum, rank).name;
    if (!name)
      continue;
    json_t *covered = json_array();
    bool has_fields = false;
    for (size_t number = 0; number < builder->block_types->len; number++) {
      const struct block_type *type = builder->block_types->pdata[number];
      if (!block_type_matches(type, name))
        continue;
      json_array_append_new(covered, json_integer((json_int_t)number));
      has_fields |= type && type->element && type->element->field_count;
    }
    json_array_append_new(array, json_pack("{ss si so so?}", "name", name, "own",
                                           text_number(&builder->types, g_intern_string(name)),
                                           "covers", covered, "layout",
                                           has_fields ? json_layout_text(analysis, name) : NULL));
  }
  return array;
}

// Appends what each row held at the scope's own peak, as a row and its bytes in turn.
static void add_scope_peak(json_t *list, const struct builder *builder, enum side side,
                           const struct named_scope *scope) {
  FOR_EACH_IN(scope->shares, scope_share, share) {
    if (builder->analyses[side]->stack_roles[share->stack].site == NONE)
      continue;
    json_array_append_new(list, json_integer(builder->row_numbers[side][share->stack]));
    json_array_append_new(list, json_amount(share->bytes));
  }
}

json_t *json_scope_peaks(struct builder *builder) {
  json_t *array = json_array();
  for (size_t count = json_array_size(builder->scopes.array); count; count--)
    json_array_append_new(array, json_array());
  size_t shares = 0;
  FOR_EACH_SIDE(side, builder) {
    const struct profile *profile = builder->analyses[side]->profile;
    FOR_EACH_IN(profile->scopes.list, named_scope, scope) {
      const size_t place = GPOINTER_TO_SIZE(
          g_hash_table_lookup(builder->scopes.numbers, printable_interned(scope->name)));
      if (!place)
        continue;
      shares += scope->shares ? scope->shares->len : 0;
      if (shares > SHARE_LIMIT || profile->run.flags & MEMPROF_RUN_SCOPE_PEAKS_UNKNOWN)
        json_array_set_new(array, place - 1, json_null());
      else if (scope->shares && json_is_array(json_array_get(array, place - 1)))
        add_scope_peak(json_array_get(array, place - 1), builder, side, scope);
    }
  }
  return array;
}
