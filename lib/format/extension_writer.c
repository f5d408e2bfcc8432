#include "format/extension_writer.h"

enum { WORD = sizeof(uint64_t), POOL_VERSION = MEMPROF_RAW_VERSION_BUILD_IDS };

static size_t size_with_terminator(const char *text) {
  const volatile char *end = text; // Volatile, so that the compiler does not call strlen.
  while (*end++) {
  }
  return (size_t)(end - text);
}

static uint64_t paths_size(const struct mp_profile_source *source) {
  uint64_t size = 0;
  for (size_t index = 0; index < source->segment_count; index++)
    size += size_with_terminator(source->segments[index].path);
  return size;
}

// The size of a timeline row, without the trailing elements of `largest` that no point uses.
static size_t moment_size(const struct mp_profile_source *source) {
  size_t used = 0;
  for (size_t index = 0; index < source->moment_count; index++)
    while (used < MEMPROF_MOMENT_STACKS && source->moments[index].largest[used].bytes)
      used++;
  return offsetof(struct memprof_moment, largest) + used * sizeof(struct memprof_share);
}

static uint64_t resident_frame_count(const struct mp_profile_source *source) {
  uint64_t count = 0;
  for (size_t index = 0; index < source->resident_stack_count; index++)
    count += source->resident_stacks[index].depth;
  return count;
}

static uint64_t pools_size(const struct mp_profile_source *source) {
  uint64_t size = 0;
  for (const struct mp_profile_source *pool = source->first_pool; pool; pool = pool->next_pool)
    size += mp_raw_size(pool, POOL_VERSION);
  return size;
}

// Returns whether the caller must now write the chunk's `size` bytes. A sink with no buffer only
// measures: it counts the whole chunk as delivered, and the result is false.
static bool begin_chunk(struct mp_sink *sink, enum memprof_chunk_tag tag, uint64_t size) {
  if (!sink->buffer) {
    sink->delivered += sizeof(struct memprof_chunk_header) + mp_raw_padded(size);
    return false;
  }
  mp_sink_word(sink, tag);
  mp_sink_word(sink, size);
  return true;
}

// As begin_chunk(), for a table. Returns whether the caller must now write the rows.
static bool begin_table(struct mp_sink *sink, enum memprof_chunk_tag tag, size_t row_size,
                        uint64_t rows) {
  if (!begin_chunk(sink, tag, WORD + row_size * rows))
    return false;
  mp_sink_word(sink, row_size / WORD);
  return true;
}

static void write_rows(struct mp_sink *sink, const void *rows, size_t size) {
  for (size_t offset = 0; offset < size; offset += WORD) {
    uint64_t word;
    __builtin_memcpy(&word, (const char *)rows + offset, WORD);
    mp_sink_word(sink, word);
  }
}

static void write_contexts(struct mp_sink *sink, const struct mp_profile_source *source) {
  for (size_t index = 0; index < source->stack_count; index++) {
    struct mp_stack_outline outline;
    struct mp_mib mib;
    struct memprof_context context;
    if (!source->outline(source->stacks, index, &outline))
      continue;
    source->figures(source->stacks, index, &mib, &context);
    context.stack_id = outline.id;
    context.alloc_count = mib.alloc_count;
    context.min_size = mib.min_size;
    context.max_size = mib.max_size;
    write_rows(sink, &context, sizeof context);
  }
}

static void write_parts(struct mp_sink *sink, const struct mp_profile_source *source) {
  if (!begin_table(sink, MEMPROF_CHUNK_PARTS, sizeof(struct mp_part_row), source->part_count))
    return;
  for (size_t number = 0; number < source->part_count; number++) {
    struct mp_part_row row;
    struct memprof_context context = {0};
    source->part(source->stacks, number, &row.part, &row.mib, &context);
#define COPY(name, rule) row.name = context.name;
    MEMPROF_CONTEXT_FIGURES(COPY)
    write_rows(sink, &row, sizeof row);
  }
}

static void write_table(struct mp_sink *sink, enum memprof_chunk_tag tag, const void *rows,
                        size_t row_size, size_t count) {
  if (begin_table(sink, tag, row_size, count))
    write_rows(sink, rows, row_size * count);
}

static void write_texts(struct mp_sink *sink, enum memprof_chunk_tag tag, const char *texts,
                        size_t size) {
  if (!begin_chunk(sink, tag, size))
    return;
  mp_sink_bytes(sink, texts, size);
  mp_raw_pad(sink, size);
}

static void write_resident(struct mp_sink *sink, const struct mp_profile_source *source) {
  write_table(sink, MEMPROF_CHUNK_PICTURES, source->rss_samples, sizeof *source->rss_samples,
              source->rss_sample_count);
  write_table(sink, MEMPROF_CHUNK_NAMED, source->named, sizeof *source->named, source->named_count);
  write_table(sink, MEMPROF_CHUNK_RESIDENT_STACKS, source->resident_stacks,
              sizeof *source->resident_stacks, source->resident_stack_count);
  if (!begin_table(sink, MEMPROF_CHUNK_RESIDENT_FRAMES, WORD, resident_frame_count(source)))
    return;
  for (size_t index = 0; index < source->resident_stack_count; index++) {
    const size_t depth = source->resident_stacks[index].depth;
    write_rows(sink, source->resident_frames(source->stacks, index, depth), depth * WORD);
  }
}

// Writes a row for each allocator that was measured, and no chunk if there is none.
static void write_free_memory(struct mp_sink *sink, const struct memprof_free_memory *rows) {
  size_t count = 0;
  for (size_t index = 0; index < MEMPROF_ALLOCATOR_COUNT; index++)
    count += rows[index].process_count != 0;
  if (!count || !begin_table(sink, MEMPROF_CHUNK_FREE_MEMORY, sizeof *rows, count))
    return;
  for (size_t index = 0; index < MEMPROF_ALLOCATOR_COUNT; index++)
    if (rows[index].process_count)
      write_rows(sink, &rows[index], sizeof *rows);
}

static void write_retainers(struct mp_sink *sink, const struct mp_profile_source *source) {
  if (!begin_table(sink, MEMPROF_CHUNK_HOLDERS, sizeof(struct memprof_holder),
                   source->retainer_count))
    return;
  for (size_t index = 0; index < source->retainer_count; index++) {
    const struct memprof_holder retainer = source->retainer(source->stacks, index);
    write_rows(sink, &retainer, sizeof retainer);
  }
}

// Writes what a reader needs to match lost blocks against suppressions.
static void write_leak_context(struct mp_sink *sink, const struct mp_profile_source *source) {
  const size_t size = source->suppressions_size;
  if (size && begin_chunk(sink, MEMPROF_CHUNK_SUPPRESSIONS, size + 1)) {
    mp_sink_bytes(sink, source->suppressions, size);
    mp_sink_number(sink, 0, 1);
    mp_raw_pad(sink, size + 1);
  }
  if (source->retainer_count && source->allocating_call_count)
    write_table(sink, MEMPROF_CHUNK_ALLOCATING_CALLS, source->allocating_calls,
                sizeof *source->allocating_calls, source->allocating_call_count);
}

static void write_pools(struct mp_sink *sink, const struct mp_profile_source *source) {
  if (source->pool_name)
    write_texts(sink, MEMPROF_CHUNK_POOL_NAME, source->pool_name,
                size_with_terminator(source->pool_name));
  if (source->first_pool && begin_chunk(sink, MEMPROF_CHUNK_POOLS, pools_size(source)))
    for (const struct mp_profile_source *pool = source->first_pool; pool; pool = pool->next_pool)
      mp_raw_write(sink, pool, POOL_VERSION);
}

// The one list of chunks, which serves both measuring and writing.
static void write_chunks(struct mp_sink *sink, const struct mp_profile_source *source,
                         uint64_t stack_count, unsigned version) {
  write_table(sink, MEMPROF_CHUNK_RUN, source->run, sizeof *source->run, 1);
  write_texts(sink, MEMPROF_CHUNK_COMMAND, source->command, source->command_size);
  write_texts(sink, MEMPROF_CHUNK_THREAD_NAMES, source->thread_names, source->thread_names_size);
  write_table(sink, MEMPROF_CHUNK_THREADS, source->threads, sizeof *source->threads,
              source->thread_count);
  write_table(sink, MEMPROF_CHUNK_OWED, source->missing, sizeof *source->missing,
              source->missing_count);
  write_parts(sink, source);
  if (source->size_row_count)
    write_table(sink, MEMPROF_CHUNK_SIZES, source->size_rows, sizeof *source->size_rows,
                source->size_row_count);
  if (source->rss_samples)
    write_resident(sink, source);
  if (source->free_memory)
    write_free_memory(sink, source->free_memory);
  if (source->retainer_count)
    write_retainers(sink, source);
  if (source->scopes_size) {
    write_texts(sink, MEMPROF_CHUNK_SCOPES, source->scopes, source->scopes_size);
    write_table(sink, MEMPROF_CHUNK_SCOPE_SHARES, source->scope_shares,
                sizeof *source->scope_shares, source->scope_share_count);
  }
  write_leak_context(sink, source);
  write_pools(sink, source);
  if (!sink->buffer)
    sink->delivered += source->more_chunks_size;
  else if (source->more_chunks_size)
    mp_sink_bytes(sink, source->more_chunks, source->more_chunks_size);

  const uint64_t size = paths_size(source);
  if (begin_chunk(sink, MEMPROF_CHUNK_PATHS, size)) {
    for (size_t index = 0; index < source->segment_count; index++) {
      const char *path = source->segments[index].path;
      mp_sink_bytes(sink, path, size_with_terminator(path));
    }
    mp_raw_pad(sink, size);
  }

  if (begin_table(sink, MEMPROF_CHUNK_STAMPS, sizeof(struct memprof_stamp), source->segment_count))
    for (size_t index = 0; index < source->segment_count; index++)
      write_rows(sink, &source->segments[index].stamp, sizeof(struct memprof_stamp));

  if (begin_table(sink, MEMPROF_CHUNK_CONTEXTS, sizeof(struct memprof_context), stack_count))
    write_contexts(sink, source);

  const size_t row_size = moment_size(source);
  if (begin_table(sink, MEMPROF_CHUNK_TIMELINE, row_size, source->moment_count))
    for (size_t index = 0; index < source->moment_count; index++)
      write_rows(sink, &source->moments[index], row_size);

  if (version >= MEMPROF_RAW_VERSION_BUILD_IDS)
    return;
  if (begin_table(sink, MEMPROF_CHUNK_SEGMENTS, sizeof source->segments->raw,
                  source->segment_count))
    for (size_t index = 0; index < source->segment_count; index++)
      write_rows(sink, &source->segments[index].raw, sizeof source->segments->raw);
}

uint64_t mp_extension_size(const struct mp_profile_source *source, uint64_t stack_count,
                           unsigned version) {
  struct mp_sink counter = {.delivered = 2 * sizeof(uint64_t)}; // The magic number and the version.
  write_chunks(&counter, source, stack_count, version);
  return counter.delivered;
}

void mp_extension_write(struct mp_sink *sink, const struct mp_profile_source *source,
                        uint64_t stack_count, unsigned version) {
  mp_sink_word(sink, MEMPROF_EXTENSION_MAGIC);
  mp_sink_word(sink, source->is_inspected ? MEMPROF_EXTENSION_VERSION_INSPECTED
                                          : MEMPROF_EXTENSION_VERSION);
  write_chunks(sink, source, stack_count, version);
}
