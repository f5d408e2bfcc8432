#include "typing/modules.h"

#include "types/dies.h"
#include "typing/embeddings.h"

#include <dwarf.h>
#include <stdlib.h>
#include <string.h>

enum { NESTING_LIMIT = 100 }; // Of namespaces, classes and blocks. No real program comes near it.

static const struct frame_layout layouts[] = {
#include "arch/frame_layouts.def"
};

static void clear_module(void *element) {
  struct typed_module *module = element;
  if (module->info) {
    frame_typer_free(module->frame_typer);
    g_hash_table_unref(module->frame_types);
    debug_info_close(module->info);
    g_array_unref(module->globals);
  }
  if (module->unwind_table)
    dwarf_cfi_end(module->unwind_table);
  located_clear(module->files);
  g_free(module->files);
}

static GArray *new_module_list(void) {
  GArray *list = g_array_new(FALSE, FALSE, sizeof(struct typed_module));
  g_array_set_clear_func(list, clear_module);
  return list;
}

struct typer *typer_new(void) {
  struct typer *self = g_new(struct typer, 1);
  *self = (struct typer){type_db_new(), NULL, new_module_list(), new_module_list(),
                         embedding_index_new()};
  return self;
}

void typer_free(struct typer *self) {
  embedding_index_free(self->embeddings);
  type_db_free(self->db);
  g_array_unref(self->modules);
  g_array_unref(self->unloaded);
  g_free(self);
}

// Whether the module is one of those whose DWARF is never read.
static bool is_runtime_library(const char *path) {
  static const char *const prefixes[] = {"ld-linux",   "ld-2.",       "libc.so",      "libc-2.",
                                         "libm.so",    "libpthread",  "libstdc++",    "libc++",
                                         "libgcc_s",   "libjemalloc", "libtcmalloc",  "libmimalloc",
                                         "libmemprof", "libclang_rt", "memfd:memprof"};
  const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
  for (size_t index = 0; index < G_N_ELEMENTS(prefixes); index++)
    if (g_str_has_prefix(name, prefixes[index]))
      return true;
  return false;
}

// Lists the variable if its place is the same in every frame.
static void add_if_global(struct typed_module *module, Dwarf_Die *entry) {
  Dwarf_Attribute location;
  Dwarf_Block block;
  if (!dwarf_attr(entry, DW_AT_location, &location) || dwarf_formblock(&location, &block) ||
      !block.length)
    return;
  const uint8_t first = block.data[0], last = block.data[block.length - 1];
  const bool has_address =
      first == DW_OP_addr || first == DW_OP_addrx || first == DW_OP_GNU_addr_index;
  const bool is_thread_local =
      !has_address && (last == DW_OP_form_tls_address || last == DW_OP_GNU_push_tls_address);
  // clang splits a struct into several globals, and leaves out the pieces that are unused.
  if (has_address || is_thread_local || first == DW_OP_piece)
    g_array_append_vals(module->globals, &(struct global){*entry, is_thread_local}, 1);
}

// Whether the namespace is the standard library's, which has no global that owns a block.
static bool is_standard_namespace(Dwarf_Die *entry) {
  const char *name = dwarf_diename(entry) ?: "";
  return g_str_equal(name, "std") || g_str_equal(name, "__gnu_cxx");
}

// Lists the globals and the structs among an entry's descendants. dwz moves the structs that units
// share into units which they import. `imported` has those that have been read.
static void index_children(struct typer *self, struct typed_module *module, GHashTable *imported,
                           Dwarf_Die *parent, int nesting) {
  Dwarf_Die entry;
  for (int status = nesting < NESTING_LIMIT ? dwarf_child(parent, &entry) : 1; !status;
       status = dwarf_siblingof(&entry, &entry)) {
    const int tag = dwarf_tag(&entry);
    const bool is_struct = tag == DW_TAG_structure_type || tag == DW_TAG_class_type;
    if (tag == DW_TAG_variable)
      add_if_global(module, &entry);
    else if (is_struct || tag == DW_TAG_typedef)
      embedding_index_add(self->embeddings, module->types, &entry);
    Dwarf_Die unit;
    if (tag == DW_TAG_imported_unit && die_follow(&entry, DW_AT_import, &unit) &&
        dwarf_tag(&unit) == DW_TAG_partial_unit && g_hash_table_add(imported, unit.addr))
      index_children(self, module, imported, &unit, nesting + 1);
    if (is_struct || tag == DW_TAG_lexical_block ||
        (tag == DW_TAG_subprogram && !dwarf_hasattr(&entry, DW_AT_declaration)) ||
        (tag == DW_TAG_namespace && !is_standard_namespace(&entry)))
      index_children(self, module, imported, &entry, nesting + 1);
  }
}

// Opens the module's DWARF, and indexes it.
static void read_dwarf(struct typer *self, struct typed_module *module) {
  module->info = debug_info_open(module->files);
  module->types = type_db_add_module(self->db, debug_info_unit, module->info);
  module->globals = g_array_new(FALSE, FALSE, sizeof(struct global));
  module->frame_typer = frame_typer_new(module->files, module->info);
  module->frame_types = g_hash_table_new_full(NULL, NULL, NULL, g_free);
  g_autoptr(GHashTable) imported = g_hash_table_new(NULL, NULL);
  Dwarf_Die root;
  for (size_t unit = 0; debug_info_unit(module->info, unit, &root); unit++)
    index_children(self, module, imported, &root, 0);
}

// Fills in a module that has its files. Returns false if they are unusable.
static bool open_module_files(struct typer *self, struct typed_module *module, const char *path) {
  struct elf_file *binary = module->files->binary, *debug = module->files->debug;
  GElf_Phdr first;
  GElf_Ehdr header;
  if (!binary || !elf_file_find_header(binary, PT_LOAD, &first) ||
      !gelf_getehdr(binary->elf, &header))
    return false;
  for (size_t index = 0; index < G_N_ELEMENTS(layouts); index++)
    if (layouts[index].machine == header.e_machine && !self->layout)
      self->layout = &layouts[index];
  module->bias = module->range.start - (first.p_vaddr - first.p_offset);
  module->unwind_table = dwarf_getcfi_elf(binary->elf);
  if (elf_file_has_dwarf(debug ?: binary) && (module->is_program || !is_runtime_library(path))) {
    read_dwarf(self, module);
    return true;
  }
  // A process may have more modules than we may have descriptors.
  g_clear_pointer(&module->files->debug, elf_file_close);
  elf_file_close_descriptors(binary);
  return true;
}

void typer_load(struct typer *self, const struct process_image *image, module_opener *open,
                void *context) {
  GArray *earlier = self->modules;
  self->modules = new_module_list();
  size_t next = 0;
  FOR_EACH_MODULE(mapped, image) {
    struct typed_module *known = (struct typed_module *)earlier->data;
    while (next < earlier->len && known[next].range.start < mapped->range.start)
      g_array_append_val(self->unloaded, known[next++]);
    if (next < earlier->len && known[next].range.start == mapped->range.start &&
        known[next].inode == mapped->first->inode) {
      g_array_append_val(self->modules, known[next++]);
      continue;
    }
    struct typed_module module = {mapped->range, mapped->first->inode,
                                  .is_program = mapped == image->program,
                                  .files = g_new(struct located, 1)};
    *module.files = open(context, mapped);
    if (open_module_files(self, &module, mapped->path))
      g_array_append_val(self->modules, module);
    else
      clear_module(&module);
  }
  for (; next < earlier->len; next++)
    g_array_append_val(self->unloaded, g_array_index(earlier, struct typed_module, next));
  g_array_set_clear_func(earlier, NULL);
  g_array_unref(earlier);
}

const struct typed_module *typer_module_at(const struct typer *self, uint64_t address) {
  return self->modules->len ? bsearch(&address, self->modules->data, self->modules->len,
                                      sizeof(struct typed_module), compare_with_range)
                            : NULL;
}

bool typer_has_dwarf(const struct typer *self) {
  FOR_EACH_IN(self->modules, typed_module, module) {
    if (module->info)
      return true;
  }
  return false;
}
