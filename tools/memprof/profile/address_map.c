#include "profile/address_map.h"

#include "profile/generated_code.h"
#include "profile/processes.h"
#include "support/text.h"

#include <stdlib.h>

struct mapped_segment {
  uint64_t start, end, bias;
  const struct module *module;
};

static int compare_starts(const void *left, const void *right) {
  const struct mapped_segment *first = left, *second = right;
  return (first->start > second->start) - (first->start < second->start);
}

static int compare_with_range(const void *address, const void *range) {
  const struct mapped_segment *segment = range;
  return (*(const uint64_t *)address >= segment->end) -
         (*(const uint64_t *)address < segment->start);
}

static char *take_path(struct byte_range *paths) {
  char *path = paths->size ? (char *)paths->start : "";
  size_t size = MIN(strlen(path) + 1, paths->size);
  if (size)
    *paths = (struct byte_range){paths->start + size, paths->size - size};
  return *path ? path : NULL;
}

// The file name by which the process's program was started, printable and interned, or NULL. A
// process that ran before we came may have made a title of it, which then begins with that name.
static const char *started_as(const struct raw_parts *parts) {
  if (!parts->command.size || !parts->run.process_id) // The programs of a merge share one command.
    return NULL;
  g_autofree char *name = program_of(parts);
  const char *whole = (const char *)parts->command.start;
  if (strchr(whole, ' ') && *whole != '/' && *whole != '.') {
    g_free(name);
    name = g_strndup(whole, strcspn(whole, " :"));
  }
  const char *start = name + (*name == '-'); // A login shell has a dash before its name.
  return g_ascii_isalpha(*start) && !strpbrk(start, "/ ") ? printable_interned(start) : NULL;
}

// Notes one more name by which the program was started.
static void add_start(struct module *program, const char *name) {
  if (name)
    program->started_as = !program->started_as || program->started_as == name ? name : "";
}

static struct address_map empty_map(struct profile *profile, size_t segment_count,
                                    size_t stack_count) {
  const size_t recent_count = (size_t)1 << g_bit_storage(CLAMP(stack_count, 255, 32767));
  return (struct address_map){.profile = profile,
                              .segments = g_new(struct mapped_segment, segment_count + 1),
                              .modules = g_new(const struct module *, segment_count + 1),
                              .recent = g_new0(struct recent_frame, recent_count),
                              .recent_mask = recent_count - 1};
}

// `module` needs only its path, its stamp and `has_file_offsets`.
static struct module *add_segment(struct address_map *map, struct memprof_raw_segment raw,
                                  struct module module) {
  char build_id[2 * MEMPROF_BUILD_ID_CAPACITY + 1] = "";
  for (size_t digit = 0; digit < 2 * raw.build_id_size; digit++)
    build_id[digit] = "0123456789abcdef"[raw.build_id[digit / 2] >> (digit % 2 ? 0 : 4) & 15];
  module.build_id = build_id;
  module.is_program = !map->count;
  module.first_bias = raw.offset;
  struct module *added = profile_add_module(
      map->profile, &module, (struct code_range){raw.start - raw.offset, raw.end - raw.start});
  map->modules[map->count] = added;
  map->segments[map->count++] = (struct mapped_segment){raw.start, raw.end, raw.offset, added};
  return added;
}

bool address_map_build(struct address_map *map, struct profile *profile,
                       const struct raw_parts *parts, GError **error) {
  const struct raw_table *table =
      parts->full_segments.rows ? &parts->full_segments : &parts->segments;
  bool is_old = parts->version < MEMPROF_RAW_VERSION_BUILD_IDS && !parts->full_segments.rows;
  struct byte_range paths = parts->paths;
  *map = empty_map(profile, table->count, parts->stack_count);
  map->parts = parts;
  for (size_t index = 0; index < table->count; index++) {
    struct memprof_raw_segment raw = RAW_ROW(table, struct memprof_raw_segment, index);
    if (is_old)
      raw.offset = raw.start - raw.offset, raw.build_id_size = 0;
    if (!mp_segment_is_possible(raw))
      return FAILURE(error, "corrupt: segment %zu has an impossible size or build id", index);
    struct module module = {.path = take_path(&paths), .has_file_offsets = is_old};
    if (index < parts->stamps.count)
      raw_table_row(&parts->stamps, index, &module.stamp, sizeof module.stamp);
    struct module *added = add_segment(map, raw, module);
    if (!index)
      add_start(added, started_as(parts));
  }
  qsort(map->segments, map->count, sizeof *map->segments, compare_starts);
  return true;
}

struct address_map address_map_of_source(struct profile *profile,
                                         const struct mp_profile_source *source) {
  struct address_map map = empty_map(profile, source->segment_count, source->stack_count);
  for (size_t index = 0; index < source->segment_count; index++) {
    const struct mp_segment *segment = &source->segments[index];
    add_segment(&map, segment->raw,
                (struct module){.path = *segment->path ? (char *)segment->path : NULL,
                                .stamp = segment->stamp});
  }
  qsort(map.segments, map.count, sizeof *map.segments, compare_starts);
  return map;
}

void address_map_clear(struct address_map *map) {
  g_free(map->segments);
  g_free(map->modules);
  g_free(map->recent);
}

uint32_t address_map_find(struct address_map *map, uint64_t address) {
  const struct mapped_segment *segment =
      bsearch(&address, map->segments, map->count, sizeof *segment, compare_with_range);
  if (segment)
    address -= segment->bias;
  else if (map->parts)
    address =
        generated_frame_read(map->profile->symbol_table, map->parts, mp_frame_address(address));
  else
    address = mp_frame_address(address);
  return profile_add_frame(map->profile, (struct frame){segment ? segment->module : NULL, address});
}
