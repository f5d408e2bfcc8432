#include "common/modules.h"

#include "common/bytes.h"
#include "common/files.h"
#include "common/system_call.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <sys/auxv.h>

struct mp_range mp_loader_extent;
static struct mp_module *first;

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

// Fills in a description that still points into the loaded module.
static void describe(struct mp_module *module, const struct dl_find_object *object) {
  const struct link_map *map = object->dlfo_link_map;
  *module = (struct mp_module){.loaded_as = map, .bias = map->l_addr, .path = map->l_name};
  const Elf64_Ehdr *file = object->dlfo_map_start;
  if (map == _r_debug.r_map) {
    module->headers = (const Elf64_Phdr *)getauxval(AT_PHDR);
    module->header_count = getauxval(AT_PHNUM);
  } else if (mp_bytes_equal(file->e_ident, ELFMAG, SELFMAG) &&
             file->e_phoff + file->e_phnum * sizeof(Elf64_Phdr) <= MP_PAGE_SIZE) {
    module->headers = (const Elf64_Phdr *)((const char *)file + file->e_phoff);
    module->header_count = file->e_phnum;
  }

  uintptr_t start = (uintptr_t)object->dlfo_map_start, end = (uintptr_t)object->dlfo_map_end;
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
}

// The path must stay meaningful after the program changes its directory or ends.
static const char *lasting_path(const char *name, struct mp_arena *arena) {
  bool relative = name[0] != '/' && *mp_text_find(name, '/');
  size_t capacity = name[0] && !relative ? mp_text_length(name) + 1 : PATH_MAX;
  char *path = mp_arena_take(arena, capacity, 1);
  if (!path)
    return NULL;
  if (!name[0]) {
    // With no interpreter, the loader itself was run and /proc names that.
    if (getauxval(AT_BASE) &&
        MP_SYSTEM(readlinkat, AT_FDCWD, "/proc/self/exe", path, capacity - 1) > 0)
      return path;
    name = (const char *)getauxval(AT_EXECFN);
    relative = true;
  }
  if (!relative || mp_file_absolute_path(name, path, capacity))
    mp_move(path, name, mp_min(mp_text_length(name) + 1, capacity - 1));
  return path;
}

static struct mp_module *lasting_copy(const struct mp_module *found, struct mp_arena *arena) {
  size_t headers_size = found->header_count * sizeof *found->headers;
  struct mp_module *module =
      mp_arena_take(arena, sizeof *module + headers_size, _Alignof(struct mp_module));
  const char *path = lasting_path(found->path, arena);
  if (!module || !path)
    return NULL;
  *module = *found;
  module->path = path;
  module->headers = mp_move(module + 1, found->headers, headers_size);
  return module;
}

static bool is_same_image(const struct mp_module *known, const struct mp_module *found) {
  return known->bias == found->bias && known->extent.size == found->extent.size &&
         known->build_id_size == found->build_id_size &&
         mp_bytes_equal(known->build_id, found->build_id, found->build_id_size) &&
         (MP_LOAD(known->loaded_as) == found->loaded_as ||
          mp_text_equal(mp_path_base_name(known->path), mp_path_base_name(found->path)));
}

static bool overlap(struct mp_range left, struct mp_range right) {
  return mp_range_holds(left, right.start) || mp_range_holds(right, left.start);
}

const struct mp_module *mp_module_at(uintptr_t address, struct mp_arena *arena) {
  const uint64_t tag_step = (uint64_t)1 << MEMPROF_MODULE_TAG_SHIFT;
  struct dl_find_object object;
  if (_dl_find_object((void *)address, &object))
    return NULL;
  for (const struct mp_module *known = mp_modules_first(); known; known = mp_module_next(known))
    if (MP_LOAD(known->loaded_as) == object.dlfo_link_map && mp_range_holds(known->extent, address))
      return known;

  struct mp_module found, *added = NULL;
  describe(&found, &object);
  for (struct mp_module **link = &first;;) {
    struct mp_module *known = MP_ACQUIRE(*link);
    if (!known) {
      added = added ? added : lasting_copy(&found, arena);
      if (!added)
        return NULL;
      added->tag = found.tag;
      if (MP_COMPARE_EXCHANGE(*link, known, added))
        return added;
    }
    if (is_same_image(known, &found)) {
      MP_STORE(known->loaded_as, found.loaded_as);
      return known;
    }
    if (overlap(known->extent, found.extent))
      found.tag =
          mp_min(mp_max(found.tag, known->tag + tag_step), MEMPROF_MODULE_TAG_MAX * tag_step);
    link = &known->next;
  }
}

void mp_modules_start(struct mp_arena *arena) {
  for (const struct link_map *map = _r_debug.r_map; map; map = map->l_next) {
    const struct mp_module *module = mp_module_at((uintptr_t)map->l_ld, arena);
    if (module && module->bias == _r_debug.r_ldbase)
      mp_loader_extent = module->extent;
  }
}

const struct mp_module *mp_module_of_frame(uint64_t frame) {
  const struct mp_module *module = mp_modules_first();
  while (module && !mp_range_holds(module->extent, frame - module->tag))
    module = mp_module_next(module);
  return module;
}

bool mp_modules_note_loader_free(const void *block) {
  for (struct mp_module *module = MP_ACQUIRE(first); module; module = MP_ACQUIRE(module->next)) {
    if (block && MP_LOAD(module->loaded_as) == block) {
      MP_STORE(module->loaded_as, NULL);
      return true;
    }
  }
  return false;
}

size_t mp_modules_list_segments(struct mp_segment *segments, size_t capacity) {
  size_t count = 0;
  for (const struct mp_module *module = mp_modules_first(); module;
       module = mp_module_next(module)) {
    for (size_t index = 0; index < module->header_count; index++) {
      const Elf64_Phdr *header = &module->headers[index];
      if (header->p_type != PT_LOAD || !(header->p_flags & PF_X) || count++ >= capacity)
        continue;
      uint64_t bias = module->tag + module->bias;
      struct mp_segment *segment = &segments[count - 1];
      *segment = (struct mp_segment){.raw = {.start = bias + header->p_vaddr,
                                             .end = bias + header->p_vaddr + header->p_memsz,
                                             .offset = bias,
                                             .build_id_size = module->build_id_size},
                                     .file_offset = header->p_offset,
                                     .path = module->path};
      mp_move(segment->raw.build_id, module->build_id, module->build_id_size);
    }
  }
  return count;
}
