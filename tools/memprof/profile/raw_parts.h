// Locates the sections and chunks of one raw profile in memory, and checks that they fit together.
// It copies none of the tables.
//
// Invariant: once raw_parts_find() has succeeded, every count in its result is backed by bytes of
//            the file. Code that walks the sections need not check bounds, and may size arrays by
//            those counts.
#pragma once

#include "support/failure.h"

#include <memprof/extension_format.h>
#include <memprof/raw_format.h>
#include <string.h>

// The most frames in a stack that we read. It is far above what either runtime records.
enum { RAW_DEPTH_LIMIT = 4096 };

struct byte_range {
  const uint8_t *start;
  size_t size;
};

struct raw_table {
  const uint8_t *rows;
  size_t row_size, count;
};

// The pieces of one raw profile. docs/reference/file-format.md describes each.
struct raw_parts {
  size_t size;
  unsigned version;
  struct raw_table segments;
  size_t block_count, stack_count, frame_count;
  const uint8_t *blocks, *stacks;

  bool has_extension;
  struct memprof_run run;
  struct byte_range scopes;
  struct raw_table scope_shares;
  struct byte_range command, paths, thread_names, pools, pool_name, name_texts;
  struct raw_table contexts, timeline, full_segments, stamps, parts, threads, missing;
  struct raw_table rss_samples, named, resident_stacks, resident_frames, retainers, names;
  struct raw_table free_memory;
  struct byte_range generated_names;
  struct raw_table generated_frames, sizes;
  struct byte_range type_table, frame_type_table;
  struct raw_table frame_types;
  struct byte_range field_names;
  struct raw_table retainer_fields;
  struct byte_range suppressions;
  struct raw_table allocating_calls;
  struct raw_table inspection, labels, bins;
  struct raw_table kept_inspection, waste;
  struct byte_range waste_texts;
  struct raw_table idle, idle_stacks;
};

// Checks the header at the start of `bytes`. `position` is its offset in the file, for messages.
bool raw_header_check(struct byte_range bytes, size_t position, GError **error);

bool raw_parts_find(struct byte_range bytes, size_t position, struct raw_parts *parts,
                    GError **error);

// Adds to `parts` the chunks of an extension, which fill `bytes`.
bool raw_chunks_find(struct byte_range bytes, struct raw_parts *parts, GError **error);

// Appends a raw_parts to `list` for each of the profiles that lie back to back in `bytes`.
bool raw_parts_find_all(struct byte_range bytes, GArray *list, GError **error);

// Reads a little-endian number of `size` bytes, and moves past it.
static inline uint64_t raw_take(const uint8_t **at, size_t size) {
  uint64_t value = 0;
  memcpy(&value, *at, size);
  *at += size;
  return value;
}

// Fills `row` from the table; fields that the table lacks are zero.
static inline void *raw_table_row(const struct raw_table *table, size_t index, void *row,
                                  size_t size) {
  memset(row, 0, size);
  return memcpy(row, table->rows + index * table->row_size, MIN(size, table->row_size));
}

// A row by value, in the manner of g_array_index().
#define RAW_ROW(table, type, index) (*(type *)raw_table_row(table, index, &(type){0}, sizeof(type)))
