#include "profile/raw_parts.h"

#include "format/mem_info_block.h"
#include "profile/contents.h"

#include <memprof/idle_format.h>
#include <memprof/type_format.h>

enum { WORD = sizeof(uint64_t) };

struct cursor {
  const uint8_t *at, *end;
  bool overrun;
};

static const uint8_t *skip(struct cursor *cursor, uint64_t count, size_t size) {
  const uint8_t *start = cursor->at;
  cursor->overrun |= size && count > (size_t)(cursor->end - start) / size;
  cursor->at = cursor->overrun ? cursor->end : start + count * size;
  return start;
}

static uint64_t read_number(struct cursor *cursor, size_t size) {
  const uint8_t *start = skip(cursor, 1, size);
  return cursor->overrun ? 0 : raw_take(&start, size);
}

static size_t raw_bucket_size(unsigned version) {
  return version < MEMPROF_RAW_VERSION_SHORT_BUCKETS ? sizeof(uint64_t) : sizeof(uint16_t);
}

static bool starts_with(struct byte_range bytes, const char *text) {
  return bytes.size >= strlen(text) && !memcmp(bytes.start, text, strlen(text));
}

static const char *guess_kind(struct byte_range bytes) {
  if (starts_with(bytes, "\177ELF"))
    return "; it is a program or library, which --binary takes";
  if (starts_with(bytes, "Recorded MIBs") || starts_with(bytes, "MIB:"))
    return "; it is a text profile, so record again without print_text";
  if (starts_with(bytes, "\xfflprofi\x81"))
    return "; it is indexed by llvm-profdata, so give the raw profile instead";
  return "";
}

bool raw_header_check(struct byte_range bytes, size_t position, GError **error) {
  const uint64_t magic = MEMPROF_RAW_MAGIC;
  struct memprof_raw_header header;
  if (!bytes.size)
    return FAILURE(error, "the file is empty");
  if (memcmp(bytes.start, &magic, MIN(bytes.size, sizeof magic)) != 0)
    return position ? FAILURE(error,
                              "corrupt: other data follows the profile, from byte %zu; did the "
                              "program write there too?",
                              position)
                    : FAILURE(error, "not a raw memory profile%s", guess_kind(bytes));
  if (bytes.size < sizeof header)
    return FAILURE(error, "truncated: ends at byte %zu, inside a header", position + bytes.size);
  memcpy(&header, bytes.start, sizeof header);
  if (header.version < MEMPROF_RAW_VERSION_OLDEST || header.version > MEMPROF_RAW_VERSION_NEWEST)
    return FAILURE(error,
                   "raw version %lu is unknown to this memprof, which reads %d to %d; a newer "
                   "one may read it",
                   header.version, MEMPROF_RAW_VERSION_OLDEST, MEMPROF_RAW_VERSION_NEWEST);
  if (header.segments_offset < sizeof header || header.blocks_offset < header.segments_offset ||
      header.stacks_offset < header.blocks_offset || header.total_size < header.stacks_offset)
    return FAILURE(error, "corrupt: the sections of the header at byte %zu are out of order",
                   position);
  return true;
}

static bool find_segments(struct cursor cursor, struct raw_parts *parts) {
  struct raw_table *table = &parts->segments;
  table->row_size = sizeof(struct memprof_raw_segment) -
                    (parts->version < MEMPROF_RAW_VERSION_BUILD_IDS ? WORD : 0);
  table->count = read_number(&cursor, WORD);
  table->rows = skip(&cursor, table->count, table->row_size);
  return !cursor.overrun;
}

static bool find_blocks(struct cursor cursor, struct raw_parts *parts) {
  size_t size = WORD + mp_mib_file_size(parts->version);
  parts->block_count = read_number(&cursor, WORD);
  parts->blocks = cursor.at;
  if (parts->version < MEMPROF_RAW_VERSION_HISTOGRAMS) {
    skip(&cursor, parts->block_count, size);
    return !cursor.overrun;
  }
  const uint8_t *kept = cursor.at;
  for (size_t index = 0; index < parts->block_count && !cursor.overrun; index++) {
    contents_evict_behind(&kept, cursor.at);
    skip(&cursor, 1, size - sizeof(uint32_t) - WORD);
    uint64_t buckets = read_number(&cursor, sizeof(uint32_t));
    skip(&cursor, 1, WORD);
    skip(&cursor, buckets, raw_bucket_size(parts->version));
  }
  return !cursor.overrun;
}

static bool find_stacks(struct cursor *cursor, struct raw_parts *parts) {
  parts->stack_count = read_number(cursor, WORD);
  parts->stacks = cursor->at;
  const uint8_t *kept = cursor->at;
  for (size_t index = 0; index < parts->stack_count && !cursor->overrun; index++) {
    contents_evict_behind(&kept, cursor->at);
    skip(cursor, 1, WORD);
    uint64_t depth = read_number(cursor, WORD);
    cursor->overrun |= depth > RAW_DEPTH_LIMIT;
    parts->frame_count += depth;
    skip(cursor, depth, WORD);
  }
  return !cursor->overrun;
}

static bool find_table(struct byte_range chunk, struct raw_table *table) {
  struct cursor cursor = {chunk.start, chunk.start + chunk.size, false};
  uint64_t words = read_number(&cursor, WORD);
  if (!words || words > UINT16_MAX || (chunk.size - WORD) % (words * WORD))
    return false;
  *table = (struct raw_table){cursor.at, words * WORD, (chunk.size - WORD) / (words * WORD)};
  return true;
}

static bool find_texts(struct byte_range chunk, struct byte_range *texts) {
  *texts = chunk;
  return !chunk.size || !chunk.start[chunk.size - 1];
}

static bool take_chunk(uint64_t tag, struct byte_range chunk, struct raw_parts *parts) {
  // The chunks that hold either texts, or a table whose rows have at least `least_row` bytes.
  const struct {
    struct byte_range *texts;
    struct raw_table *table;
    size_t least_row;
  } kinds[] = {
      [MEMPROF_CHUNK_COMMAND] = {.texts = &parts->command},
      [MEMPROF_CHUNK_PATHS] = {.texts = &parts->paths},
      [MEMPROF_CHUNK_THREAD_NAMES] = {.texts = &parts->thread_names},
      [MEMPROF_CHUNK_NAME_TEXTS] = {.texts = &parts->name_texts},
      [MEMPROF_CHUNK_POOL_NAME] = {.texts = &parts->pool_name},
      [MEMPROF_CHUNK_FRAME_TYPES] = {.table = &parts->frame_types,
                                     sizeof(struct memprof_frame_type)},
      [MEMPROF_CHUNK_INSPECTION] = {.table = &parts->inspection},
      [MEMPROF_CHUNK_KEPT_INSPECTION] = {.table = &parts->kept_inspection},
      [MEMPROF_CHUNK_WASTE_TEXTS] = {.texts = &parts->waste_texts},
      [MEMPROF_CHUNK_WASTE] = {.table = &parts->waste, sizeof(struct memprof_waste)},
      [MEMPROF_CHUNK_LABELS] = {.table = &parts->labels, sizeof(struct memprof_label)},
      [MEMPROF_CHUNK_BINS] = {.table = &parts->bins, sizeof(struct memprof_bin)},
      [MEMPROF_CHUNK_GENERATED_NAMES] = {.texts = &parts->generated_names},
      [MEMPROF_CHUNK_GENERATED_FRAMES] = {.table = &parts->generated_frames,
                                          sizeof(struct memprof_generated_frame)},
      [MEMPROF_CHUNK_SIZES] = {.table = &parts->sizes, sizeof(struct memprof_size_count)},
      [MEMPROF_CHUNK_FREE_MEMORY] = {.table = &parts->free_memory},
      [MEMPROF_CHUNK_SCOPES] = {.texts = &parts->scopes},
      [MEMPROF_CHUNK_SCOPE_SHARES] = {.table = &parts->scope_shares},
      [MEMPROF_CHUNK_SUPPRESSIONS] = {.texts = &parts->suppressions},
      [MEMPROF_CHUNK_ALLOCATING_CALLS] = {.table = &parts->allocating_calls,
                                          sizeof(struct memprof_allocating_call)},
      [MEMPROF_CHUNK_IDLE] = {.table = &parts->idle},
      [MEMPROF_CHUNK_IDLE_STACKS] = {.table = &parts->idle_stacks,
                                     offsetof(struct memprof_idle_stack, samples)},
      [MEMPROF_CHUNK_THREADS] = {.table = &parts->threads},
      [MEMPROF_CHUNK_OWED] = {.table = &parts->missing},
      [MEMPROF_CHUNK_CONTEXTS] = {.table = &parts->contexts},
      [MEMPROF_CHUNK_STAMPS] = {.table = &parts->stamps},
      [MEMPROF_CHUNK_RESIDENT_FRAMES] = {.table = &parts->resident_frames},
      [MEMPROF_CHUNK_NAMED] = {.table = &parts->named, sizeof(struct memprof_named)},
      [MEMPROF_CHUNK_HOLDERS] = {.table = &parts->retainers, sizeof(struct memprof_holder)},
      [MEMPROF_CHUNK_FIELD_NAMES] = {.texts = &parts->field_names},
      [MEMPROF_CHUNK_HOLDER_FIELDS] = {.table = &parts->retainer_fields},
      [MEMPROF_CHUNK_NAMES] = {.table = &parts->names, sizeof(struct memprof_name)},
      [MEMPROF_CHUNK_TIMELINE] = {.table = &parts->timeline,
                                  offsetof(struct memprof_moment, largest)},
      [MEMPROF_CHUNK_PICTURES] = {.table = &parts->rss_samples,
                                  offsetof(struct memprof_picture, live)},
      [MEMPROF_CHUNK_PARTS] = {.table = &parts->parts,
                               sizeof(struct memprof_part) + sizeof(struct mp_mib) + WORD},
      [MEMPROF_CHUNK_RESIDENT_STACKS] = {.table = &parts->resident_stacks,
                                         offsetof(struct memprof_resident_stack, figures) + WORD}};
  if (tag < G_N_ELEMENTS(kinds) && kinds[tag].texts)
    return find_texts(chunk, kinds[tag].texts);
  if (tag < G_N_ELEMENTS(kinds) && kinds[tag].table)
    return find_table(chunk, kinds[tag].table) &&
           kinds[tag].table->row_size >= kinds[tag].least_row;
  if (tag == MEMPROF_CHUNK_RUN) {
    struct raw_table run;
    parts->has_extension = find_table(chunk, &run) && run.count == 1;
    if (parts->has_extension)
      raw_table_row(&run, 0, &parts->run, sizeof parts->run);
    return parts->has_extension;
  }
  if (tag == MEMPROF_CHUNK_SEGMENTS)
    return find_table(chunk, &parts->full_segments) &&
           parts->full_segments.count == parts->segments.count;
  if (tag == MEMPROF_CHUNK_POOLS)
    parts->pools = chunk;
  if (tag == MEMPROF_CHUNK_TYPE_TABLE)
    parts->type_table = chunk;
  if (tag == MEMPROF_CHUNK_FRAME_TYPE_TABLE)
    parts->frame_type_table = chunk;
  return true;
}

bool raw_chunks_find(struct byte_range bytes, struct raw_parts *parts, GError **error) {
  struct cursor cursor = {bytes.start, bytes.start + bytes.size, false};
  while (cursor.at < cursor.end) {
    uint64_t tag = read_number(&cursor, WORD), size = read_number(&cursor, WORD);
    struct byte_range chunk = {skip(&cursor, size, 1), size};
    skip(&cursor, -size % MEMPROF_RAW_ALIGNMENT, 1);
    if (cursor.overrun || !take_chunk(tag, chunk, parts))
      return FAILURE(error, "corrupt: chunk %lu of the extension is malformed", tag);
  }
  return true;
}

static bool find_extension(struct cursor cursor, struct raw_parts *parts, GError **error) {
  if (cursor.at == cursor.end)
    return true;
  if (read_number(&cursor, WORD) != MEMPROF_EXTENSION_MAGIC)
    return FAILURE(error, "corrupt: unknown data follows the stack table");
  uint64_t version = read_number(&cursor, WORD);
  if (version > MEMPROF_EXTENSION_VERSION_INSPECTED)
    return FAILURE(error, "written by a newer memprof-rt (extension version %lu); use that",
                   version);
  if (!raw_chunks_find((struct byte_range){cursor.at, (size_t)(cursor.end - cursor.at)}, parts,
                       error))
    return false;
  if (parts->inspection.count != (version == MEMPROF_EXTENSION_VERSION_INSPECTED))
    return FAILURE(error, "corrupt: the extension's version does not match its inspection");
  return (parts->has_extension && parts->contexts.count == parts->block_count) ||
         FAILURE(error, "corrupt: the extension does not match the MemInfoBlock table");
}

// Hides the stack of no blocks that an inspection has only for llvm-profdata's sake.
static void drop_placeholder(struct raw_parts *parts) {
  const uint8_t *alloc_count = parts->blocks + WORD;
  if (parts->inspection.count && parts->block_count == 1 &&
      !raw_take(&alloc_count, sizeof(uint32_t)))
    parts->block_count = parts->stack_count = parts->frame_count = parts->contexts.count = 0;
}

bool raw_parts_find(struct byte_range bytes, size_t position, struct raw_parts *parts,
                    GError **error) {
  struct memprof_raw_header header;
  if (!raw_header_check(bytes, position, error))
    return false;
  memcpy(&header, bytes.start, sizeof header);
  if (header.total_size > bytes.size)
    return FAILURE(error, "truncated: ends at byte %zu, and the profile in it needs %lu",
                   position + bytes.size, position + header.total_size);

  *parts = (struct raw_parts){.size = header.total_size, .version = (unsigned)header.version};
  const uint8_t *blocks = bytes.start + header.blocks_offset;
  struct cursor stacks = {bytes.start + header.stacks_offset, bytes.start + parts->size, false};
  const char *broken = NULL;
  if (!find_segments((struct cursor){bytes.start + header.segments_offset, blocks, false}, parts))
    broken = "segment";
  else if (!find_blocks((struct cursor){blocks, stacks.at, false}, parts))
    broken = "MemInfoBlock";
  else if (!find_stacks(&stacks, parts))
    broken = "stack";
  if (broken)
    return FAILURE(error, "corrupt: a count in the %s table is too large for it", broken);
  if (!find_extension(stacks, parts, error))
    return false;
  drop_placeholder(parts);
  return true;
}

bool raw_parts_find_all(struct byte_range bytes, GArray *list, GError **error) {
  struct raw_parts parts;
  for (size_t at = 0; !at || at < bytes.size; at += parts.size) {
    if (!raw_parts_find((struct byte_range){bytes.start + at, bytes.size - at}, at, &parts, error))
      return false;
    g_array_append_val(list, parts);
  }
  return true;
}
