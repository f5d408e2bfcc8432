#include "profile/writer.h"

#include "format/raw_writer.h"
#include "profile/inspection_chunks.h"
#include "profile/labels.h"
#include "profile/leak_context.h"
#include "profile/raw_parts.h"
#include "profile/retainers.h"
#include "profile/scope_chunks.h"
#include "support/units.h"

// llvm-profdata looks up other modules' addresses in the program unchanged, so all must lie far
// above any address in a file.
#define FIRST_BIAS (UINT64_C(1) << 44)
#define MODULE_ALIGNMENT (UINT64_C(1) << 24)

// Stacks of the model that differ only in their thread name and scopes are written as one stack
// with several parts. This links them.
struct link {
  uint32_t first, next; // Stack numbers; `next` is plus 1.
};

struct writing {
  const struct profile *profile;
  uint64_t *biases; // By module number.
  struct link *links;
  GArray *parts;                       // The stack number of each part.
  GArray *resident, *resident_numbers; // Of memprof_resident_stack, and their stack numbers.
  GArray *segments, *moments, *rss_samples, *size_rows;
  GArray *allocating_calls;
  GString *suppressions;
  GString *names, *more_chunks;
  struct mp_profile_source source;
  uint64_t frames[RAW_DEPTH_LIMIT];
};

struct frames_query {
  const struct profile *profile;
  const GArray *firsts;
  const struct stack *stack;
};

static bool has_same_frames(const void *wanted, uint32_t number) {
  const struct frames_query *query = wanted;
  const struct stack *known =
      profile_stack(query->profile, g_array_index(query->firsts, uint32_t, number));
  return known->depth == query->stack->depth && known->flags == query->stack->flags &&
         !memcmp(profile_frames_of(query->profile, known),
                 profile_frames_of(query->profile, query->stack), known->depth * sizeof(uint32_t));
}

static void link_parts(struct writing *writing) {
  const struct profile *profile = writing->profile;
  struct index index = {0};
  g_autoptr(GArray) firsts = g_array_new(FALSE, FALSE, sizeof(uint32_t));
  for (uint32_t number = 0; number < profile->stacks->len; number++) {
    const struct stack *stack = profile_stack(profile, number);
    uint64_t hash = 0;
    writing->links[number] = (struct link){number, 0};
    if (!MEASURE(profile, number, mib.alloc_count))
      continue;
    for (size_t depth = 0; depth < stack->depth; depth++)
      hash = hash_add(hash, profile_frames_of(profile, stack)[depth] + UINT64_C(1));
    const uint32_t found = index_find_or_add(&index, hash, has_same_frames,
                                             &(struct frames_query){profile, firsts, stack});
    if (found == firsts->len)
      g_array_append_val(firsts, number);
    const uint32_t first = g_array_index(firsts, uint32_t, found);
    writing->links[number] = (struct link){first, first == number ? 0 : writing->links[first].next};
    if (first != number)
      writing->links[first].next = number + 1;
  }
  index_clear(&index);
  for (uint32_t number = 0; number < profile->stacks->len; number++)
    if (writing->links[number].first != number || writing->links[number].next)
      g_array_append_val(writing->parts, number);
}

static bool outline_at(void *context, size_t index, struct mp_stack_outline *outline) {
  const struct writing *writing = context;
  if (writing->links[index].first != index || !MEASURE(writing->profile, index, mib.alloc_count))
    return false;
  *outline = (struct mp_stack_outline){index + 1, profile_stack(writing->profile, index)->depth, 0};
  for (size_t next = index + 1; next; next = writing->links[next - 1].next) {
    const struct stack *part = profile_stack(writing->profile, next - 1);
    outline->bucket_count = MAX(outline->bucket_count, part->bucket_count);
  }
  return true;
}

static uint64_t frame_at(const struct writing *writing, uint32_t number) {
  const struct frame *frame = profile_frame(writing->profile, number);
  return frame->address +
         (frame->module ? writing->biases[frame->module->number] : MP_GENERATED_TAG);
}

static const uint64_t *frames_at(void *context, size_t index, size_t depth) {
  struct writing *writing = context;
  const uint32_t *numbers =
      profile_frames_of(writing->profile, profile_stack(writing->profile, index));
  while (depth--)
    writing->frames[depth] = frame_at(writing, numbers[depth]);
  return writing->frames;
}

static void figures_at(void *context, size_t index, struct mp_mib *mib,
                       struct memprof_context *figures) {
  const struct writing *writing = context;
  struct measures sum = stack_measures(writing->profile, index);
  for (uint32_t next = writing->links[index].next; next; next = writing->links[next - 1].next) {
    const struct measures part = stack_measures(writing->profile, next - 1);
    measures_add(&sum, &part.mib, &part.figures);
    sum.figures.thread_name = 0;
  }
  *mib = sum.mib;
  *figures = sum.figures;
}

static uint64_t bucket_at(void *context, size_t index, size_t bucket) {
  const struct writing *writing = context;
  uint64_t count = 0;
  for (size_t next = index + 1; next; next = writing->links[next - 1].next) {
    const struct stack *part = profile_stack(writing->profile, next - 1);
    add_to(&count, bucket < part->bucket_count ? part->buckets[bucket] : 0);
  }
  return count;
}

static void part_at(void *context, size_t number, struct memprof_part *part, struct mp_mib *mib,
                    struct memprof_context *figures) {
  const struct writing *writing = context;
  const uint32_t index = g_array_index(writing->parts, uint32_t, number);
  const struct measures measures = stack_measures(writing->profile, index);
  *mib = measures.mib;
  *figures = measures.figures;
  *part = (struct memprof_part){index + 1, writing->links[index].first + 1, figures->thread_name};
}

static struct memprof_holder retainer_at(void *context, size_t index) {
  const struct writing *writing = context;
  const struct retainer *retainer = profile_retainer(writing->profile, index);
  struct memprof_holder row = {retainer->kind,
                               retainer->parent,
                               retainer->whole ?: retainer->subject,
                               retainer->address,
                               retainer->span ?: retainer->bytes,
                               retainer->blocks};
  if (retainer->whole)
    row.detail = MAX(profile_stack(writing->profile, retainer->subject - 1)->depth, 1);
  if (retainer->subject &&
      (row.kind == MEMPROF_HOLDER_GLOBAL || row.kind == MEMPROF_HOLDER_MAPPING))
    row.subject = frame_at(writing, retainer->subject - 1);
  return row;
}

// Returns the end of the module's code.
static uint64_t add_segments(GArray *segments, const struct module *module, uint64_t bias) {
  struct mp_segment segment = {
      .raw = {.offset = bias, .build_id_size = strlen(module->build_id) / 2},
      .stamp = module->stamp,
      .path = module->path ?: ""};
  for (size_t byte = 0; byte < segment.raw.build_id_size; byte++)
    segment.raw.build_id[byte] = (uint8_t)(g_ascii_xdigit_value(module->build_id[2 * byte]) * 16 +
                                           g_ascii_xdigit_value(module->build_id[2 * byte + 1]));
  uint64_t end = bias;
  for (size_t index = 0; index < module->code->len; index++) {
    struct code_range code = g_array_index(module->code, struct code_range, index);
    segment.raw.start = bias + code.address;
    segment.raw.end = segment.raw.start + code.size;
    end = MAX(end, segment.raw.end);
    g_array_append_val(segments, segment);
  }
  return end;
}

static GArray *place_modules(const struct profile *profile, uint64_t *biases) {
  GArray *segments = g_array_new(FALSE, FALSE, sizeof(struct mp_segment));
  size_t programs = 0;
  for (size_t number = 0; number < profile->modules->len; number++)
    programs += ((const struct module *)profile->modules->pdata[number])->is_program;
  uint64_t next = FIRST_BIAS;
  for (size_t number = 0; number < profile->modules->len; number++) {
    const struct module *module = profile->modules->pdata[number];
    // Some readers insist that a program with a fixed address stays there.
    biases[number] = programs == 1 && module->is_program && !module->first_bias ? 0 : next;
    uint64_t end = add_segments(segments, module, biases[number]);
    next = MAX(next, (end / MODULE_ALIGNMENT + 1) * MODULE_ALIGNMENT);
  }
  return segments;
}

static const uint64_t *resident_frames_at(void *context, size_t index, size_t depth) {
  const struct writing *writing = context;
  return frames_at(context, g_array_index(writing->resident_numbers, uint32_t, index), depth);
}

static GArray *list_sizes(const struct profile *profile) {
  GArray *rows = g_array_new(FALSE, FALSE, sizeof(struct memprof_size_count));
  for (uint32_t number = 0; number < profile->stacks->len; number++) {
    if (!mp_sizes_span_bins(MEASURE(profile, number, mib.min_size),
                            MEASURE(profile, number, mib.max_size)))
      continue;
    struct mp_size_counts sizes = {{0}};
    size_histograms_sum(&profile->sizes, number, &sizes);
    for (size_t bin = 0; bin < MEMPROF_SIZE_BINS; bin++)
      g_array_append_vals(rows, (&(struct memprof_size_count){number + 1, bin, sizes.counts[bin]}),
                          sizes.counts[bin] != 0);
  }
  return rows;
}

static void list_resident(struct writing *writing) {
  const struct profile *profile = writing->profile;
  for (uint32_t number = 0; number < profile->stacks->len; number++) {
    const bool has_watched_mappings = !MEASURE(profile, number, mib.alloc_count) &&
                                      idle_of_stack(&profile->idle, number)->observed;
    if (!MEASURE(profile, number, resident.mapped) && !MEASURE(profile, number, resident.pinned) &&
        !has_watched_mappings)
      continue;
    const struct stack *stack = profile_stack(profile, number);
    const struct measures measures = stack_measures(profile, number);
    struct memprof_resident_stack row = {stack->depth, stack->flags, stack->thread_name, "",
                                         measures.resident};
    g_strlcpy(row.name, measures.mapping_name ?: "", sizeof row.name);
    g_array_append_val(writing->resident, row);
    g_array_append_val(writing->resident_numbers, number);
  }
  g_array_prepend_val(writing->rss_samples, profile->resident.highest);
}

// Lists the stored suppressions, after the empty text number 0, and the allocating calls.
static void list_leak_context(struct writing *writing) {
  const struct profile *profile = writing->profile;
  writing->suppressions = g_string_new(NULL);
  for (size_t index = 0; index < profile->suppression_texts->len; index++)
    g_string_append(g_string_append_c(writing->suppressions, '\0'),
                    profile->suppression_texts->pdata[index]);
  writing->allocating_calls = g_array_new(FALSE, FALSE, sizeof(struct memprof_allocating_call));
  for (uint32_t frame = 0; frame < profile->frames->len; frame++) {
    const struct memprof_allocating_call row = {frame_at(writing, frame),
                                                function_called_at(profile, frame)};
    if (row.function)
      g_array_append_val(writing->allocating_calls, row);
  }
}

// llvm-profdata refuses a profile unless some frame has debug information. So an inspection without
// allocation stacks gets a placeholder: a stack of no blocks, whose frames are spread evenly over
// the program's code. This many find the one function with debug information in a small program.
enum { PLACEHOLDER_DEPTH = 128 };

static bool placeholder_outline(void *context, size_t index, struct mp_stack_outline *outline) {
  const struct writing *writing = context;
  *outline =
      (struct mp_stack_outline){writing->profile->stacks->len + index + 1, PLACEHOLDER_DEPTH, 0};
  return true;
}

static const uint64_t *placeholder_frames(void *context, size_t index, size_t depth) {
  struct writing *writing = context;
  const struct memprof_raw_segment code = writing->source.segments[index].raw;
  for (size_t place = 0; place < depth; place++)
    writing->frames[place] = code.start + (code.end - code.start) * place / depth;
  return writing->frames;
}

static void placeholder_figures(void *context, size_t index, struct mp_mib *mib,
                                struct memprof_context *figures) {
  (void)context, (void)index;
  *mib = (struct mp_mib){0};
  *figures = (struct memprof_context){0};
}

// Adds the placeholder, if the profile needs it.
static void add_placeholder(struct mp_profile_source *source, const struct profile *profile) {
  if (!is_inspected(profile) || !source->segment_count)
    return;
  for (size_t number = 0; number < profile->stacks->len; number++)
    if (MEASURE(profile, number, mib.alloc_count))
      return;
  source->stack_count = 1;
  source->outline = placeholder_outline;
  source->frames = placeholder_frames;
  source->figures = placeholder_figures;
}

static void free_writing(void *pointer) {
  struct writing *writing = pointer;
  GArray *arrays[] = {writing->parts,    writing->resident, writing->resident_numbers,
                      writing->segments, writing->moments,  writing->rss_samples,
                      writing->size_rows};
  for (size_t index = 0; index < G_N_ELEMENTS(arrays); index++)
    g_array_unref(arrays[index]);
  g_array_unref(writing->allocating_calls);
  g_string_free(writing->suppressions, TRUE);
  g_string_free(writing->names, TRUE);
  g_string_free(writing->more_chunks, TRUE);
  g_free(writing->biases);
  g_free(writing->links);
  g_free(writing);
}

static struct mp_profile_source source_of(struct writing *writing) {
  const struct profile *profile = writing->profile;
  const struct resident *resident = &profile->resident;
  return (struct mp_profile_source){
      .segments = (const struct mp_segment *)writing->segments->data,
      .segment_count = writing->segments->len,
      .stacks = writing,
      .stack_count = profile->stacks->len,
      .outline = outline_at,
      .figures = figures_at,
      .frames = frames_at,
      .bucket = bucket_at,
      .part_count = writing->parts->len,
      .part = part_at,
      .size_rows = (const struct memprof_size_count *)writing->size_rows->data,
      .size_row_count = writing->size_rows->len,
      .thread_names = writing->names->str,
      .thread_names_size = writing->names->len,
      .threads = (const struct memprof_thread *)profile->threads->data,
      .thread_count = profile->threads->len,
      .missing = (const struct memprof_owed *)profile->missing->data,
      .missing_count = profile->missing->len,
      .run = profile->has_extension ? &profile->run : NULL,
      .command = g_bytes_get_data(profile->command, NULL),
      .command_size = g_bytes_get_size(profile->command),
      .moments = (const struct memprof_moment *)writing->moments->data,
      .moment_count = writing->moments->len,
      .rss_samples =
          resident->is_recorded ? (const struct memprof_picture *)writing->rss_samples->data : NULL,
      .rss_sample_count = resident->has_rss_sample ? writing->rss_samples->len : 0,
      .named = (const struct memprof_named *)resident->named->data,
      .named_count = resident->named->len,
      .resident_stacks = (const struct memprof_resident_stack *)writing->resident->data,
      .resident_stack_count = writing->resident->len,
      .resident_frames = resident_frames_at,
      .free_memory = resident->free_memory,
      .retainer_count = profile->retainers->len,
      .retainer = retainer_at,
      .suppressions = writing->suppressions->str,
      .suppressions_size = writing->suppressions->len,
      .allocating_calls = (const struct memprof_allocating_call *)writing->allocating_calls->data,
      .allocating_call_count = writing->allocating_calls->len,
      .more_chunks = writing->more_chunks->str,
      .more_chunks_size = writing->more_chunks->len,
      .is_inspected = is_inspected(profile),
      .pool_name = profile->pool_name};
}

// Returns the profile in the form that mp_raw_write() takes. `all` owns the result.
static struct mp_profile_source *prepare(const struct profile *profile, GPtrArray *all) {
  struct writing *writing = g_new(struct writing, 1);
  g_ptr_array_add(all, writing);
  *writing =
      (struct writing){.profile = profile,
                       .biases = g_new(uint64_t, profile->modules->len + 1),
                       .links = g_new(struct link, profile->stacks->len + 1),
                       .parts = g_array_new(FALSE, FALSE, sizeof(uint32_t)),
                       .resident = g_array_new(FALSE, FALSE, sizeof(struct memprof_resident_stack)),
                       .resident_numbers = g_array_new(FALSE, FALSE, sizeof(uint32_t)),
                       .moments = g_array_copy(profile->timeline),
                       .rss_samples = g_array_copy(profile->resident.rss_samples),
                       .size_rows = list_sizes(profile),
                       .more_chunks = inspection_chunks(profile),
                       .names = g_string_new(NULL)};
  for (size_t index = 0; index < writing->moments->len; index++)
    for (size_t place = 0; place < MEMPROF_MOMENT_STACKS; place++)
      g_array_index(writing->moments, struct memprof_moment, index).largest[place].stack_id++;
  for (size_t index = 0; index < profile->thread_names->len; index++)
    g_string_append_c(g_string_append(writing->names, profile->thread_names->pdata[index]), '\0');
  writing->segments = place_modules(profile, writing->biases);
  append_scope_chunks(writing->more_chunks, profile);
  link_parts(writing);
  list_resident(writing);
  append_idle_chunks(writing->more_chunks, profile, writing->resident_numbers);
  list_leak_context(writing);
  writing->source = source_of(writing);
  add_placeholder(&writing->source, profile);
  return &writing->source;
}

bool profile_write(FILE *stream, const void *model, const struct chunk_maker *maker,
                   GError **error) {
  const struct profile *profile = model;
  for (size_t number = 0; number < profile->modules->len; number++)
    if (((const struct module *)profile->modules->pdata[number])->has_file_offsets)
      return FAILURE(error,
                     "an input is in raw version 1 or 2 from LLVM's runtime, and has no build "
                     "ids to match frames by");
  if (is_inspected(profile) && !profile->has_extension)
    return FAILURE(error,
                   "an inspection has no figure in common with a profile from LLVM's runtime");
  unsigned version = MEMPROF_RAW_VERSION_BUILD_IDS;
  for (size_t number = 0; number < profile->stacks->len; number++)
    if (profile_stack(profile, number)->bucket_count)
      version = MEMPROF_RAW_VERSION_HISTOGRAMS;

  g_autoptr(GPtrArray) writings = g_ptr_array_new_with_free_func(free_writing);
  struct mp_profile_source *source = prepare(profile, writings);
  for (size_t index = profile->pools->len; index--;) {
    struct mp_profile_source *pool = prepare(profile->pools->pdata[index], writings);
    pool->next_pool = source->first_pool;
    source->first_pool = pool;
  }
  source_write(stream, source, version, maker);
  return true;
}
