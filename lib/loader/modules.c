#include "loader/modules.h"

#include "base/bytes.h"
#include "base/print.h"
#include "base/word_map.h"
#include "loader/fingerprint.h"
#include "loader/loaded_objects.h"
#include "loader/loader_fields.h"
#include "os/clock.h"
#include "os/process.h"
#include "os/system_call.h"

#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <sys/auxv.h>

struct mp_range mp_loader_code;
static struct mp_module *first, *recently_last;
static struct mp_word_map by_link_map, by_identity; // A link_map's value is 0 once it is unloaded.

// Two modules can share an address only if one was unloaded in between. So a new module takes a new
// tag only if there has been an unload since the last new tag.
static uint64_t tags_used;
static bool needs_new_tag;

const struct mp_module *mp_modules_first(void) { return MP_ACQUIRE(first); }

static void read_build_id(struct mp_module *module, const Elf64_Phdr *header) {
  static const char owner[] = "GNU";
  const size_t step = header->p_align == 8 ? 8 : 4;
  const char *notes = (const char *)(module->bias + header->p_vaddr);
  for (size_t offset = 0; offset + sizeof(Elf64_Nhdr) <= header->p_memsz;) {
    const Elf64_Nhdr *note = (const Elf64_Nhdr *)(notes + offset);
    size_t description = mp_round_up(offset + sizeof *note + note->n_namesz, step);
    if (description + note->n_descsz > header->p_memsz)
      return;
    if (note->n_type == NT_GNU_BUILD_ID && note->n_namesz == sizeof owner &&
        mp_bytes_equal(note + 1, owner, sizeof owner)) {
      module->build_id_size = mp_min(note->n_descsz, sizeof module->build_id);
      mp_move(module->build_id, notes + description, module->build_id_size);
      return;
    }
    offset = mp_round_up(description + note->n_descsz, step);
  }
}

// The file is examined only at start-up. Later, the path may lead to another file, and the program
// may have a seccomp filter that we have not seen.
static struct memprof_stamp stamp_of(const struct mp_module *module, const struct link_map *map,
                                     bool is_starting) {
  struct memprof_stamp stamp = {
      mp_clock_date(), mp_fingerprint(module->headers, module->header_count, module->bias, false)};
  if (!is_starting)
    return stamp;
  const char *path = map->l_name[0]       ? map->l_name
                     : getauxval(AT_BASE) ? "/proc/self/exe"
                                          : (const char *)getauxval(AT_EXECFN);
  struct stat file = {.st_ino = 0};
  if (!MP_SYSTEM(newfstatat, AT_FDCWD, path, &file, 0))
    stamp.fingerprint = mp_fingerprint_with_file(stamp.fingerprint, &file);
  return stamp;
}

// Fills in a description that still points into the loaded module.
static void describe(struct mp_module *module, const struct mp_loaded_object *object,
                     bool is_starting) {
  const struct mp_loaded_headers loaded = mp_loaded_headers(object->map);
  *module = (struct mp_module){
      .bias = object->map->l_addr, .headers = loaded.first, .header_count = loaded.count};
  uintptr_t start = object->extent.start, end = mp_range_end(object->extent);
  for (size_t index = 0; index < module->header_count; index++) {
    const Elf64_Phdr *header = &module->headers[index];
    if (header->p_type == PT_NOTE && !module->build_id_size)
      read_build_id(module, header);
    if (header->p_type == PT_LOAD) {
      start = mp_min(start, module->bias + header->p_vaddr);
      end = mp_max(end, module->bias + header->p_vaddr + header->p_memsz);
    }
  }
  module->extent = (struct mp_range){start, end - start};
  if (!module->build_id_size)
    module->stamp = stamp_of(module, object->map, is_starting);
}

static const char *program_path(struct mp_arena *arena) {
  const char *name = (const char *)getauxval(AT_EXECFN);
  char *path = mp_arena_take(arena, PATH_MAX, 1);
  // AT_BASE is 0 if the loader was run as a program. /proc/self/exe then names the loader.
  if (!path || (getauxval(AT_BASE) &&
                MP_SYSTEM(readlinkat, AT_FDCWD, "/proc/self/exe", path, PATH_MAX - 1) > 0))
    return path;
  if (mp_file_absolute_path(name, path, PATH_MAX))
    mp_move(path, name, mp_min(mp_text_length(name) + 1, PATH_MAX - 1));
  return path;
}

// The path must stay meaningful after the program changes its directory or ends.
static const char *absolute_path(const struct link_map *map, struct mp_arena *arena) {
  const char *name = map->l_name;
  if (!name[0])
    return program_path(arena);
  const char *folder = name[0] != '/' && *mp_text_find(name, '/') ? mp_loaded_folder(map) : NULL;
  size_t length = folder ? mp_text_length(folder) : 0, size = length + mp_text_length(name) + 2;
  if (length > 1 && mp_text_equal(folder + length - 2, "/."))
    length -= 2;
  char *path = mp_arena_take(arena, size, 1);
  if (path && folder)
    mp_append(path, size, "%.*s/%s", (int)length, folder, mp_path_base_name(name));
  else if (path)
    mp_append(path, size, "%s", name);
  return path;
}

static uint64_t take_tag(void) {
  uint64_t used =
      MP_EXCHANGE(needs_new_tag, false) ? MP_FETCH_ADD(tags_used, 1) + 1 : MP_LOAD(tags_used);
  return used ? (1 + (used - 1) % (MEMPROF_MODULE_TAG_MAX - 1)) << MEMPROF_MODULE_TAG_SHIFT : 0;
}

static struct mp_module *permanent_copy(const struct mp_module *found, const struct link_map *map,
                                        struct mp_arena *arena) {
  size_t headers_size = found->header_count * sizeof *found->headers;
  struct mp_module *module =
      mp_arena_take(arena, sizeof *module + headers_size, _Alignof(struct mp_module));
  const char *path = absolute_path(map, arena);
  if (!module || !path)
    return NULL;
  *module = *found;
  module->tag = take_tag();
  module->path = path;
  module->headers = mp_move(module + 1, found->headers, headers_size);
  return module;
}

// Appends the module to the list exactly once, even if several threads try. A thread completes any
// append that another has begun.
static void append_once(struct mp_module *module) {
  for (struct mp_module *last = MP_ACQUIRE(recently_last); !MP_ACQUIRE(module->is_listed);) {
    struct mp_module **link = last ? &last->next : &first;
    last = NULL;
    if (MP_COMPARE_EXCHANGE(*link, last, module) || last == module) {
      MP_RELEASE(module->is_listed, true);
      MP_RELEASE(recently_last, module);
    } else {
      MP_RELEASE(last->is_listed, true);
    }
  }
}

// Returns the entry for a loaded object. Reloading a file at the same address gives the same entry.
static struct mp_module *entry_for(const struct mp_loaded_object *object, struct mp_arena *arena,
                                   bool is_starting) {
  struct mp_module found;
  describe(&found, object, is_starting);
  const char *name = object->map->l_name;
  uint64_t key = mp_hash_word(mp_hash_word(found.stamp.fingerprint, found.bias), found.extent.size);
  key = mp_hash_bytes(mp_hash_bytes(key, found.build_id, found.build_id_size), name,
                      mp_text_length(name));
  const uint64_t *known = mp_word_map_find(&by_identity, key);
  struct mp_module *added = known ? NULL : permanent_copy(&found, object->map, arena);
  if (added)
    known = mp_word_map_add(&by_identity, key, (uintptr_t)added, arena);
  if (known)
    append_once((struct mp_module *)*known);
  return known ? (struct mp_module *)*known : NULL;
}

static const struct mp_module *module_at(uintptr_t address, struct mp_arena *arena,
                                         bool is_starting) {
  const struct mp_loaded_object object = mp_loaded_object_at((const void *)address);
  if (!object.map)
    return NULL;
  uint64_t *loaded = mp_word_map_add(&by_link_map, (uintptr_t)object.map, 0, arena);
  if (!loaded)
    return NULL;
  const struct mp_module *module = (const struct mp_module *)MP_ACQUIRE(*loaded);
  if (module && mp_range_holds(module->extent, address))
    return module;
  module = entry_for(&object, arena, is_starting);
  MP_RELEASE(*loaded, (uintptr_t)module);
  return module;
}

const struct mp_module *mp_module_at(uintptr_t address, struct mp_arena *arena) {
  return module_at(address, arena, false);
}

void mp_modules_start(struct mp_arena *arena) {
  for (const struct link_map *map = _r_debug.r_map; map; map = map->l_next) {
    const struct mp_module *module = module_at((uintptr_t)map->l_ld, arena, true);
    if (!module || module->bias != _r_debug.r_ldbase)
      continue;
    for (const Elf64_Phdr *header = module->headers;
         header < module->headers + module->header_count; header++)
      if (header->p_type == PT_LOAD && header->p_flags & PF_X)
        mp_loader_code = (struct mp_range){module->bias + header->p_vaddr, header->p_memsz};
  }
}

const struct mp_module *mp_module_of_frame(uint64_t frame) {
  const struct mp_module *module = mp_modules_first();
  while (module && !mp_range_holds(module->extent, frame - module->tag))
    module = mp_module_next(module);
  return module;
}

bool mp_modules_note_loader_free(const void *block) {
  mp_loaded_objects_await_searches();
  uint64_t *loaded = mp_word_map_find(&by_link_map, (uintptr_t)block);
  if (!loaded || !MP_EXCHANGE(*loaded, 0))
    return false;
  MP_STORE(needs_new_tag, true);
  return true;
}

bool mp_module_segment(const struct mp_module *module, size_t index, struct mp_segment *segment) {
  const Elf64_Phdr *header = &module->headers[index];
  const uint64_t bias = module->tag + module->bias;
  if (header->p_type != PT_LOAD || !(header->p_flags & PF_X))
    return false;
  *segment = (struct mp_segment){.raw = {.start = bias + header->p_vaddr,
                                         .end = bias + header->p_vaddr + header->p_memsz,
                                         .offset = bias,
                                         .build_id_size = module->build_id_size},
                                 .file_offset = header->p_offset,
                                 .stamp = module->stamp,
                                 .path = module->path};
  mp_move(segment->raw.build_id, module->build_id, module->build_id_size);
  return true;
}
