// Streams one raw profile, versions 2 to 5, with its extension: the data that we add to LLVM's
// format (<memprof/extension_format.h>).
//
// The writer stores nothing. It asks a source about each stack once to measure the file, and again
// for each section. It never seeks, so the sink may be a pipe.
//
// Invariant: the source's `outline` gives the same answer throughout one write. The figures may
//            change, since the process may be running.
// Context:   calls no libc function, and needs little stack; runs in signal handlers and in the
//            tool.
#pragma once

#include "format/mem_info_block.h"
#include "format/sink.h"

#include <memprof/extension_format.h>
#include <stdbool.h>

// The module tag of frames outside any module, such as a JIT's code; see loader/modules.h.
#define MP_GENERATED_TAG ((uint64_t)MEMPROF_MODULE_TAG_MAX << MEMPROF_MODULE_TAG_SHIFT)

// A frame without its module tag.
static inline uint64_t mp_frame_address(uint64_t frame) {
  return frame & (((uint64_t)1 << MEMPROF_MODULE_TAG_SHIFT) - 1);
}

struct mp_segment {
  struct memprof_raw_segment raw;
  uint64_t file_offset; // Only version 2 records it.
  struct memprof_stamp stamp;
  const char *path;
};

// Whether a segment from an untrusted source has plausible values.
static inline bool mp_segment_is_possible(struct memprof_raw_segment raw) {
  const uint64_t limit = UINT64_C(1) << 40; // No file has code at a higher address.
  return raw.end >= raw.start && raw.start - raw.offset <= limit && raw.end - raw.start <= limit &&
         raw.build_id_size <= MEMPROF_BUILD_ID_CAPACITY;
}

// The facts that determine a stack's size in the file.
struct mp_stack_outline {
  uint64_t id;
  size_t depth;
  size_t bucket_count;
};

// The contents of a profile, as arrays and callbacks.
struct mp_profile_source {
  const struct mp_segment *segments;
  size_t segment_count;

  void *stacks; // Passed to each callback. Stack indices are below `stack_count`.
  size_t stack_count;
  // Returns false if this stack is left out.
  bool (*outline)(void *stacks, size_t index, struct mp_stack_outline *outline);
  const uint64_t *(*frames)(void *stacks, size_t index, size_t depth);
  // Fills in `mib`, and those fields of `context` that neither `mib` nor the outline has.
  void (*figures)(void *stacks, size_t index, struct mp_mib *mib, struct memprof_context *context);
  uint64_t (*bucket)(void *stacks, size_t index, size_t bucket); // Asked in order.
  size_t part_count; // A part is one thread name's share of a stack's figures.
  void (*part)(void *stacks, size_t number, struct memprof_part *part, struct mp_mib *mib,
               struct memprof_context *context); // Asked in order.

  const struct memprof_size_count *size_rows; // Of the size histograms.
  size_t size_row_count;

  const struct memprof_run *run; // NULL for a profile without the extension.
  const char *command;
  size_t command_size;
  const struct memprof_moment *moments; // The points of the timeline.
  size_t moment_count;
  const char *thread_names;
  size_t thread_names_size;
  const struct memprof_thread *threads;
  size_t thread_count;
  const struct memprof_owed *missing;
  size_t missing_count;

  // NULL leaves out all chunks about resident memory.
  const struct memprof_picture *rss_samples;
  size_t rss_sample_count;
  const struct memprof_named *named; // Resident sizes of files and named mappings.
  size_t named_count;
  const struct memprof_resident_stack *resident_stacks;
  size_t resident_stack_count;
  const uint64_t *(*resident_frames)(void *stacks, size_t index, size_t depth);

  // By memprof_allocator, or NULL. A row with no processes is left out.
  const struct memprof_free_memory *free_memory;

  size_t retainer_count;
  struct memprof_holder (*retainer)(void *stacks, size_t index); // Asked in order.

  const char *scopes; // Each memprof_scope_record, followed by its name.
  size_t scopes_size;
  const struct memprof_scope_share *scope_shares;
  size_t scope_share_count;

  const char *suppressions; // Zero-terminated texts. The writer adds the last terminator.
  size_t suppressions_size;
  const struct memprof_allocating_call *allocating_calls;
  size_t allocating_call_count;

  // Chunks that the tool has encoded already, and whether they include an inspection.
  const char *more_chunks;
  size_t more_chunks_size;
  bool is_inspected;

  // A pool is written as a whole profile inside the extension.
  const struct mp_profile_source *first_pool;
  const struct mp_profile_source *next_pool; // This and `pool_name` are only for a pool's source.
  const char *pool_name;
};

// The sample's resident bytes, without the profiler's own.
static inline uint64_t mp_rss_sample_total(const struct memprof_picture *rss_sample) {
  uint64_t total = 0;
  for (size_t part = 0; part < MEMPROF_IN_PROFILER; part++)
    if (__builtin_add_overflow(total, rss_sample->parts[part], &total))
      return UINT64_MAX;
  return total;
}

// The number of bytes that mp_raw_write() would write.
uint64_t mp_raw_size(const struct mp_profile_source *source, unsigned version);

// Writes the profile, flushes the sink and returns its error.
int mp_raw_write(struct mp_sink *sink, const struct mp_profile_source *source, unsigned version);
