#include "heap/root_names.h"

#include "base/bytes.h"

#include <elf.h>

enum { GLOBALS_APART = 64, HEADER_LIMIT = 64 }; // Linkers write fewer than 20 program headers.

struct name {
  enum memprof_holder_kind kind;
  uint32_t subject;
  const struct root_module *module; // This and the next are for a global.
  struct mp_range range;
};

// Reads the program headers of the file mapped at `base`. Returns their number, or 0. A tool that
// rewrites files may have moved them to the end, so they are found by their offset in the file.
static size_t read_headers(struct heap_memory *memory, const struct image_region_details *base,
                           Elf64_Phdr headers[HEADER_LIMIT]) {
  const struct image_region_details *const end =
      (const struct image_region_details *)memory->regions.items + memory->regions.count;
  Elf64_Ehdr file;
  if (!memory_read(memory, base->region.range.start, &file, sizeof file) ||
      !mp_bytes_equal(file.e_ident, ELFMAG, SELFMAG) || file.e_phnum > HEADER_LIMIT)
    return 0;
  for (const struct image_region_details *each = base; each < end && each < base + HEADER_LIMIT;
       each++)
    if (each->region.inode == base->region.inode &&
        file.e_phoff - each->region.offset < each->region.range.size)
      return memory_read(memory, each->region.range.start + file.e_phoff - each->region.offset,
                         headers, file.e_phnum * sizeof *headers)
                 ? file.e_phnum
                 : 0;
  return 0;
}

// Describes the module whose first segment is mapped at `base`. Its extent is empty if it has none.
static struct root_module module_of(uintptr_t base, const Elf64_Phdr *headers, size_t count) {
  struct root_module module = {{base, 0}, 0, 0};
  for (const Elf64_Phdr *header = headers; header < headers + count; header++) {
    if (header->p_type != PT_LOAD)
      continue;
    if (!module.extent.size)
      module.bias = base - (header->p_vaddr - header->p_offset);
    if (!module.code && header->p_flags & PF_X)
      module.code = module.bias + header->p_vaddr;
    module.extent.size = mp_excess(module.bias + header->p_vaddr + header->p_memsz, base);
  }
  return module;
}

// A program may also map a library as plain data. Its code is then not executable.
void root_modules_list(struct heap_memory *memory, struct spill_array *modules) {
  const struct image_region_details *regions = memory->regions.items;
  uintptr_t covered = 0;
  for (size_t index = 0; index < memory->regions.count; index++) {
    const struct mp_region *region = &regions[index].region;
    Elf64_Phdr headers[HEADER_LIMIT];
    if (!region->inode || region->offset || !region->is_private || !region->is_readable ||
        region->is_device || region->range.start < covered)
      continue;
    const struct root_module module =
        module_of(region->range.start, headers, read_headers(memory, &regions[index], headers));
    const struct image_region_details *code = memory_region_at(memory, module.code);
    if (!code || !code->region.is_executable)
      continue;
    SPILL_APPEND(modules, struct root_module, module.extent, module.bias, module.code);
    covered = mp_range_end(module.extent);
  }
}

// A binary search. Returns NULL if no module has the address.
static const struct root_module *module_at(const struct spill_array *modules, uintptr_t address) {
  const struct root_module *module = modules->items;
  for (size_t count = modules->count, half; count > 1; count -= half) {
    half = count / 2;
    module += module[half].extent.start <= address ? half : 0;
  }
  return modules->count && mp_range_holds(module->extent, address) ? module : NULL;
}

static struct name *name_at(const struct root_names *names, uint32_t number) {
  return (struct name *)names->names.items + number - 1;
}

// Returns the new name's number, or 0 if there is no room.
static uint32_t add_name(struct root_names *names, struct name name) {
  SPILL_APPEND(&names->names, struct name, name.kind, name.subject, name.module, name.range);
  return names->names.space->has_failed ? 0 : (uint32_t)names->names.count;
}

// Gives a global a name of its own, or extends the label's last name over it.
static uint32_t name_global(struct root_names *names, const struct root_module *module,
                            uintptr_t source, struct label_globals *label) {
  struct name *last = label->last_name ? name_at(names, label->last_name) : NULL;
  label->count = last && last->module == module ? label->count + 1 : 0;
  if (last && label->count > GLOBALS_APART)
    last->range.size = source + sizeof source - last->range.start;
  else
    label->last_name =
        add_name(names, (struct name){MEMPROF_HOLDER_GLOBAL, 0, module, {source, sizeof source}});
  return label->last_name;
}

// What merely lies after a module's data is no global. It may be the main thread's storage.
uint32_t root_names_find(struct root_names *names, const struct heap_root *root, uintptr_t source,
                         struct label_globals *label) {
  const bool is_global = root->kind == MEMPROF_HOLDER_GLOBAL;
  const struct root_module *module = is_global ? module_at(names->modules, source) : NULL;
  if (module)
    return name_global(names, module, source, label);
  const struct name name = {.kind = is_global ? MEMPROF_HOLDER_OTHER : root->kind,
                            .subject = is_global ? 0 : root->subject};
  const uint32_t place = steps_find(&names->by_subject, name.kind, name.subject);
  uint32_t *number = place ? step_at(&names->by_subject, place)->own : NULL;
  return number ? *number = *number ?: add_name(names, name) : 0;
}

void root_names_describe(const struct root_names *names, uint32_t number, struct mp_scan_row *row) {
  const struct name *name = name_at(names, number);
  const struct mp_stopped_thread *threads = names->threads->items;
  row->retainer.kind = name->kind;
  if (name->module) {
    row->retainer.subject = name->module->code;
    row->retainer.detail = name->range.start - name->module->bias;
    row->retainer.bytes = name->range.size;
  } else if (name->kind == MEMPROF_HOLDER_MAPPING) {
    row->retainer.subject = name->subject;
  } else if (mp_is_held_by_thread(&row->retainer)) {
    for (size_t index = 0; index < names->threads->count; index++)
      if ((uint32_t)threads[index].id == name->subject)
        mp_move(row->thread_name, threads[index].name, sizeof row->thread_name - 1);
  }
}

void root_names_drop(struct root_names *names) {
  spill_drop(&names->names);
  steps_drop(&names->by_subject);
}
