#include "profile/address_map.h"

#include "format/raw_writer.h"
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

bool address_map_build(struct address_map *map, struct profile *profile,
                       const struct raw_parts *parts, GError **error) {
  const struct raw_table *table =
      parts->full_segments.rows ? &parts->full_segments : &parts->segments;
  bool is_old = parts->version < MEMPROF_RAW_VERSION_BUILD_IDS && !parts->full_segments.rows;
  struct byte_range paths = parts->paths;
  map->profile = profile;
  map->parts = parts;
  map->recent_mask = ((size_t)1 << g_bit_storage(CLAMP(parts->stack_count, 255, 32767))) - 1;
  map->recent = g_new0(struct recent_frame, map->recent_mask + 1);
  map->segments = g_new(struct mapped_segment, table->count + 1);
  map->modules = g_new(const struct module *, table->count + 1);
  for (; map->count < table->count; map->count++) {
    struct memprof_raw_segment raw = RAW_ROW(table, struct memprof_raw_segment, map->count);
    uint64_t bias = is_old ? raw.start - raw.offset : raw.offset;
    if (!mp_segment_is_possible((struct memprof_raw_segment){
            raw.start, raw.end, bias, is_old ? 0 : raw.build_id_size, {0}}))
      return FAILURE(error, "corrupt: segment %zu has an impossible size or build id", map->count);
    char build_id[2 * MEMPROF_BUILD_ID_CAPACITY + 1] = "";
    for (size_t byte = 0; !is_old && byte < raw.build_id_size; byte++)
      g_snprintf(build_id + 2 * byte, 3, "%02x", raw.build_id[byte]);

    struct memprof_stamp stamp = {0, 0};
    if (map->count < parts->stamps.count)
      raw_table_row(&parts->stamps, map->count, &stamp, sizeof stamp);
    const struct module module = {.path = take_path(&paths),
                                  .stamp = stamp,
                                  .build_id = build_id,
                                  .is_program = !map->count,
                                  .has_file_offsets = is_old,
                                  .first_bias = bias};
    const struct code_range code = {raw.start - bias, raw.end - raw.start};
    struct module *added = profile_add_module(profile, &module, code);
    if (module.is_program)
      add_start(added, started_as(parts));
    map->modules[map->count] = added;
    map->segments[map->count] =
        (struct mapped_segment){raw.start, raw.end, bias, map->modules[map->count]};
  }
  qsort(map->segments, map->count, sizeof *map->segments, compare_starts);
  return true;
}

void address_map_clear(struct address_map *map) {
  g_free(map->segments);
  g_free(map->modules);
  g_free(map->recent);
}

uint32_t address_map_find(struct address_map *map, uint64_t address) {
  const struct mapped_segment *segment =
      bsearch(&address, map->segments, map->count, sizeof *segment, compare_with_range);
  return profile_add_frame(
      map->profile,
      (struct frame){segment ? segment->module : NULL,
                     segment ? address - segment->bias
                             : generated_frame_read(map->profile->symbol_table, map->parts,
                                                    mp_frame_address(address))});
}
