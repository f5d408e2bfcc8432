#include "profile/labels.h"

#include "profile/symbol_table.h"
#include "support/units.h"

// A label's frame has this bit and the label's number. No code has such an address, and the frame
// of a process has the bit above it.
#define LABEL_BIT (UINT64_C(1) << 62)

const struct label *label_of_frame(const struct profile *profile, uint32_t number) {
  const struct frame *frame = profile_frame(profile, number);
  const GArray *labels = profile->inspection.labels;
  return labels && !frame->module && frame->address - LABEL_BIT < labels->len
             ? &g_array_index(labels, struct label, frame->address - LABEL_BIT)
             : NULL;
}

const struct label *label_of_stack(const struct profile *profile, uint32_t number) {
  const struct stack *stack = profile_stack(profile, number);
  return stack->depth ? label_of_frame(profile, *profile_frames_of(profile, stack)) : NULL;
}

// Returns the label's frame, which is added if it is new.
static uint32_t add_label_frame(struct profile *profile, struct label label) {
  struct inspection *inspection = &profile->inspection;
  inspection->labels = inspection->labels ?: g_array_new(FALSE, FALSE, sizeof label);
  const uint32_t number =
      index_intern(&inspection->label_index, inspection->labels, &label, sizeof label);
  return profile_add_frame(profile, (struct frame){NULL, LABEL_BIT + number});
}

uint32_t profile_add_labelled(struct profile *profile, struct label label, uint64_t bytes,
                              uint64_t blocks, const uint32_t *process_frame) {
  const uint32_t frames[] = {add_label_frame(profile, label), process_frame ? *process_frame : 0};
  const uint32_t number = profile_add_stack(profile, frames, process_frame ? 2 : 1, 0, 0);
  struct measures measures = measure_table_get(&profile->measures, number);
  add_to(&measures.figures.live_bytes, bytes);
  add_to(&measures.figures.live_blocks, blocks);
  measure_table_set(&profile->measures, number, &measures);
  return number;
}

void profile_add_stack_type(struct profile *profile, struct stack_type type) {
  GArray **types = &profile->inspection.stack_types;
  *types = *types ?: g_array_new(FALSE, FALSE, sizeof type);
  g_array_append_val(*types, type);
}

void *key_of_frames(const struct profile *profile, uint32_t number) {
  const struct stack *stack = profile_stack(profile, number);
  uint64_t key = 0;
  for (size_t depth = 0; depth + (profile->options.processes != 0) < stack->depth; depth++)
    key = key_with_frame(key, profile_frames_of(profile, stack)[depth]);
  return GSIZE_TO_POINTER(key);
}

// The types that were seen in all stacks with the same frames.
struct agreement {
  const struct block_type *type; // NULL if they differ.
  uint64_t typed_blocks, live_blocks;
};

// strdup() gives char[] even where the program keeps its text as unsigned char[]. The scan has seen
// the declared type, so that is no disagreement.
static bool is_same_text(const struct block_type *by_frames, const struct block_type *seen) {
  return seen && g_str_equal(by_frames->name, "char[]") &&
         (g_str_equal(seen->name, "unsigned char[]") || g_str_equal(seen->name, "signed char[]"));
}

// Sets the type of each recorded stack whose live blocks, in all inputs, have the same one. A type
// that its frames gave it must agree with whatever the scan saw.
static void add_agreed_types(const struct profile *profile, struct label *labels) {
  g_autoptr(GHashTable) agreements = g_hash_table_new_full(NULL, NULL, NULL, g_free);
  FOR_EACH_IN(profile->inspection.stack_types, stack_type, seen) {
    void *key = key_of_frames(profile, seen->stack);
    struct agreement *agreement = g_hash_table_lookup(agreements, key);
    if (!agreement) {
      g_hash_table_insert(agreements, key, agreement = g_new0(struct agreement, 1));
      agreement->type = seen->type;
    }
    agreement->type = block_types_agree(agreement->type, seen->type);
    add_to(&agreement->typed_blocks, seen->blocks);
  }
  for (uint32_t stack = 0; stack < profile->stacks->len; stack++) {
    struct agreement *agreement = g_hash_table_lookup(agreements, key_of_frames(profile, stack));
    if (agreement)
      add_to(&agreement->live_blocks, MEASURE(profile, stack, figures.live_blocks));
  }
  for (uint32_t stack = 0; stack < profile->stacks->len; stack++) {
    const struct agreement *agreement =
        g_hash_table_lookup(agreements, key_of_frames(profile, stack));
    if (agreement && labels[stack].type)
      labels[stack].type = is_same_text(labels[stack].type, agreement->type)
                               ? agreement->type
                               : block_types_agree(labels[stack].type, agreement->type);
    else if (agreement && agreement->typed_blocks >= agreement->live_blocks)
      labels[stack].type = agreement->type;
  }
}

// The type that a recorded stack's frames give it. `known` caches what each frame says.
static const struct block_type *type_by_frames(const struct profile *profile, uint32_t number,
                                               const struct frame_type **known) {
  static const struct frame_type unexamined;
  const struct stack *stack = profile_stack(profile, number);
  struct frame_type frames[TYPING_DEPTH];
  size_t count = 0;
  while (count < MIN(stack->depth, TYPING_DEPTH) &&
         (!count || passes_block_on(frames[count - 1]))) {
    const uint32_t index = profile_frames_of(profile, stack)[count];
    const struct frame *frame = profile_frame(profile, index);
    const struct naming *naming = !known[index] && frame->module
                                      ? symbol_table_find(profile->symbol_table, frame->module,
                                                          (struct name_key){frame->address, 0})
                                      : NULL;
    known[index] = known[index] ?: naming ? &naming->typing : &unexamined;
    frames[count++] = *known[index];
  }
  // The total of samples is an estimate, which need not be a multiple of anything.
  return type_of_frames(
      frames, count,
      (struct block_sizes){
          MEASURE(profile, number, mib.min_size), MEASURE(profile, number, mib.max_size),
          profile->run.sample_interval ? 0 : MEASURE(profile, number, mib.total_size)});
}

struct label *labels_of_stacks(const struct profile *profile) {
  struct label *labels = g_new(struct label, profile->stacks->len + 1);
  g_autofree const struct frame_type **known =
      g_new0(const struct frame_type *, profile->frames->len + 1);
  for (uint32_t stack = 0; stack < profile->stacks->len; stack++) {
    const struct label *own = label_of_stack(profile, stack);
    labels[stack] = own ? *own : UNKNOWN_LABEL;
    if (!MEASURE(profile, stack, mib.alloc_count))
      continue;
    if (!profile->run.sample_interval) // Samples miss the extremes of size.
      labels[stack] = (struct label){NULL, MEASURE(profile, stack, mib.min_size),
                                     MEASURE(profile, stack, mib.max_size)};
    if (!profile->pool_name)
      labels[stack].type = type_by_frames(profile, stack, known);
  }
  if (profile->inspection.stack_types)
    add_agreed_types(profile, labels);
  return labels;
}

void profile_add_label_frames(struct profile *profile, const struct label *labels, bool is_type) {
  GArray *frames = g_array_sized_new(FALSE, FALSE, sizeof(uint32_t), 1);
  for (uint32_t number = 0; number < profile->stacks->len; number++) {
    struct stack *stack = profile_stack(profile, number);
    const uint32_t *old = profile_frames_of(profile, stack), first = frames->len,
                   outer = profile->options.processes && stack->depth, // The process stays last.
        label = add_label_frame(profile, label_part(labels[number], is_type));
    g_array_append_vals(frames, old, label_of_stack(profile, number) ? 0 : stack->depth - outer);
    g_array_append_val(frames, label);
    g_array_append_vals(frames, old + stack->depth - outer, outer);
    stack->first_frame = first;
    stack->depth = (uint16_t)(frames->len - first);
  }
  g_array_unref(profile->stack_frames);
  profile->stack_frames = frames;
}
