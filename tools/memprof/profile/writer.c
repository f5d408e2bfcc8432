#include "profile/writer.h"

#include "format/raw_writer.h"
#include "profile/raw_parts.h"

// llvm-profdata looks up other modules' addresses in the program unchanged, so all must lie far
// above any address in a file.
#define FIRST_BIAS (UINT64_C(1) << 44)
#define MODULE_ALIGNMENT (UINT64_C(1) << 24)

struct writing {
  const struct profile *profile;
  uint64_t *biases; // By module number.
  uint64_t frames[RAW_DEPTH_LIMIT];
};

static bool outline_at(void *context, size_t index, struct mp_stack_outline *outline) {
  struct writing *writing = context;
  const struct stack *stack = profile_stack(writing->profile, index);
  const uint32_t *numbers = profile_frames_of(writing->profile, stack);
  for (size_t depth = 0; depth < stack->depth; depth++) {
    const struct frame *frame = profile_frame(writing->profile, numbers[depth]);
    writing->frames[depth] =
        frame->address +
        (frame->module ? writing->biases[frame->module->number] : MP_GENERATED_TAG);
  }
  *outline =
      (struct mp_stack_outline){index + 1, writing->frames, stack->depth, stack->bucket_count};
  return true;
}

static void figures_at(void *context, size_t index, struct mp_mib *mib,
                       struct memprof_context *figures) {
  const struct stack *stack = profile_stack(((struct writing *)context)->profile, index);
  *mib = stack->mib;
  *figures = stack->figures;
}

static uint64_t bucket_at(void *context, size_t index, size_t bucket) {
  return profile_stack(((struct writing *)context)->profile, index)->buckets[bucket];
}

static int deliver(void *stream, const char *bytes, size_t size) {
  return fwrite(bytes, 1, size, stream) != size;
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

bool profile_write(FILE *stream, const void *model, GError **error) {
  const struct profile *profile = model;
  for (size_t number = 0; number < profile->modules->len; number++)
    if (((const struct module *)profile->modules->pdata[number])->has_file_offsets)
      return FAILURE(error,
                     "an input is in raw version 1 or 2 from LLVM's runtime, and has no build "
                     "ids to match frames by");
  unsigned version = MEMPROF_RAW_VERSION_BUILD_IDS;
  for (size_t number = 0; number < profile->stacks->len; number++)
    if (profile_stack(profile, number)->bucket_count)
      version = MEMPROF_RAW_VERSION_HISTOGRAMS;
  g_autoptr(GArray) moments = g_array_copy(profile->timeline);
  for (size_t index = 0; index < moments->len; index++)
    for (size_t place = 0; place < MEMPROF_MOMENT_STACKS; place++)
      g_array_index(moments, struct memprof_moment, index).largest[place].stack_id++;

  g_autofree uint64_t *biases = g_new(uint64_t, profile->modules->len + 1);
  g_autoptr(GArray) segments = place_modules(profile, biases);
  const struct mp_profile_source source = {
      .segments = (const struct mp_segment *)segments->data,
      .segment_count = segments->len,
      .stacks = &(struct writing){.profile = profile, .biases = biases},
      .stack_count = profile->stacks->len,
      .outline = outline_at,
      .figures = figures_at,
      .bucket = bucket_at,
      .run = profile->has_extension ? &profile->run : NULL,
      .command = g_bytes_get_data(profile->command, NULL),
      .command_size = g_bytes_get_size(profile->command),
      .moments = (const struct memprof_moment *)moments->data,
      .moment_count = moments->len};
  char buffer[1 << 16];
  struct mp_sink sink = {
      .deliver = deliver, .destination = stream, .buffer = buffer, .capacity = sizeof buffer};
  mp_raw_write(&sink, &source, version);
  return true;
}
