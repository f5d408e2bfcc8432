#include "format/raw_writer.h"

#include "format/extension_writer.h"

enum { WORD = sizeof(uint64_t), PAGE_SIZE = 4096 };

struct layout {
  struct memprof_raw_header header;
  uint64_t stack_count;
};

static uint64_t segment_size(unsigned version) {
  return sizeof(struct memprof_raw_segment) - (version < MEMPROF_RAW_VERSION_BUILD_IDS ? WORD : 0);
}

static uint64_t bucket_size(unsigned version) {
  if (version < MEMPROF_RAW_VERSION_HISTOGRAMS)
    return 0;
  return version < MEMPROF_RAW_VERSION_SHORT_BUCKETS ? sizeof(uint64_t) : sizeof(uint16_t);
}

static struct layout measure(const struct mp_profile_source *source, unsigned version) {
  uint64_t count = 0, frames = 0, buckets = 0;
  struct mp_stack_outline outline;
  for (size_t index = 0; index < source->stack_count; index++) {
    if (!source->outline(source->stacks, index, &outline))
      continue;
    count++;
    frames += outline.depth;
    buckets += outline.bucket_count;
  }

  struct memprof_raw_header header = {
      .magic = MEMPROF_RAW_MAGIC, .version = version, .segments_offset = sizeof header};
  header.blocks_offset =
      header.segments_offset + WORD + source->segment_count * segment_size(version);
  header.stacks_offset =
      mp_raw_padded(header.blocks_offset + WORD + count * (WORD + mp_mib_file_size(version)) +
                    buckets * bucket_size(version));
  header.total_size = header.stacks_offset + WORD * (1 + 2 * count + frames) +
                      (source->run ? mp_extension_size(source, count, version) : 0);
  return (struct layout){header, count};
}

uint64_t mp_raw_size(const struct mp_profile_source *source, unsigned version) {
  return measure(source, version).header.total_size;
}

static void write_segment(struct mp_sink *sink, const struct mp_segment *segment,
                          unsigned version) {
  if (version >= MEMPROF_RAW_VERSION_BUILD_IDS) {
    mp_sink_bytes(sink, &segment->raw, sizeof segment->raw);
    return;
  }
  const uint64_t page_mask = ~(uint64_t)(PAGE_SIZE - 1);
  mp_sink_word(sink, segment->raw.start & page_mask);
  mp_sink_word(sink, (segment->raw.end + PAGE_SIZE - 1) & page_mask);
  mp_sink_word(sink, segment->file_offset & page_mask);
  for (size_t word = 0; word < MEMPROF_BUILD_ID_CAPACITY / WORD; word++)
    mp_sink_word(sink, 0);
}

static void write_block(struct mp_sink *sink, const struct mp_profile_source *source, size_t index,
                        const struct mp_stack_outline *outline, unsigned version) {
  struct mp_mib mib;
  struct memprof_context context;
  source->figures(source->stacks, index, &mib, &context);
  mp_sink_word(sink, outline->id);
#define WRITE(name, bytes, since, rule)                                                            \
  if (version >= (since))                                                                          \
    mp_sink_number(sink, mib.name, bytes);
  MEMPROF_MEM_INFO_BLOCK_FIELDS(WRITE)
  if (version < MEMPROF_RAW_VERSION_HISTOGRAMS)
    return;

  mp_sink_number(sink, outline->bucket_count, sizeof(uint32_t));
  mp_sink_word(sink, 0);
  for (size_t bucket = 0; bucket < outline->bucket_count; bucket++) {
    uint64_t count = source->bucket(source->stacks, index, bucket);
    if (version >= MEMPROF_RAW_VERSION_SHORT_BUCKETS)
      count = mp_bucket_encode(count);
    mp_sink_number(sink, count, bucket_size(version));
  }
}

int mp_raw_write(struct mp_sink *sink, const struct mp_profile_source *source, unsigned version) {
  const struct layout layout = measure(source, version);
  const uint64_t start = mp_sink_position(sink);
  struct mp_stack_outline outline;
  mp_sink_bytes(sink, &layout.header, sizeof layout.header);

  mp_sink_word(sink, source->segment_count);
  for (size_t index = 0; index < source->segment_count; index++)
    write_segment(sink, &source->segments[index], version);

  mp_sink_word(sink, layout.stack_count);
  for (size_t index = 0; index < source->stack_count; index++)
    if (source->outline(source->stacks, index, &outline))
      write_block(sink, source, index, &outline, version);
  mp_raw_pad(sink, mp_sink_position(sink) - start);

  mp_sink_word(sink, layout.stack_count);
  for (size_t index = 0; index < source->stack_count; index++) {
    if (!source->outline(source->stacks, index, &outline))
      continue;
    mp_sink_word(sink, outline.id);
    mp_sink_word(sink, outline.depth);
    const uint64_t *frames = source->frames(source->stacks, index, outline.depth);
    for (size_t frame = 0; frame < outline.depth; frame++)
      mp_sink_word(sink, frames[frame]);
  }

  if (source->run)
    mp_extension_write(sink, source, layout.stack_count, version);
  return mp_sink_flush(sink);
}
