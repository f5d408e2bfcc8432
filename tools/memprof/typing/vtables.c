#include "typing/vtables.h"

#include "image/cache.h"
#include "symbolize/label_names.h"
#include "typing/class_size.h"

#include <stdlib.h>
#include <string.h>

enum { WORD = sizeof(uint64_t), ADDRESS_BITS = 48, TYPE_LIMIT = UINT16_MAX };
// Longer mangled names, and classes with more virtual functions, are very rare.
enum { NAME_LIMIT = 4096, SLOT_LIMIT = 256 };
// A destructor is usually declared early. Reading each further function would cost time.
enum { DESTRUCTOR_SLOTS = 8 };
// Pointers to string literals are remembered too. This keeps their table under 32 MiB.
enum { CACHE_LIMIT = 1 << 20 };

#define MANGLING_LETTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_$."

// A region of a module that is not writable.
struct constant_region {
  struct mp_range range;
  const struct image_module *module;
  bool is_executable;
};

struct vtables {
  const struct typer *typer;
  struct image_cache *cache;
  GArray *regions;          // Of constant_region, by address.
  GHashTable *by_word;      // The results so far, 0 included.
  GHashTable *by_name;      // From a mangled name to its dynamic_class.
  GHashTable *read_modules; // Those whose symbols are in the next three.
  GHashTable *vtables;      // From the address of a vtable symbol to its name, or to NULL.
  GHashTable *pure_virtual; // The addresses of __cxa_pure_virtual.
  GHashTable *sized_delete; // Those of operator delete(void *, size_t), also with an alignment.
};

struct vtables *vtables_new(const struct typer *typer, const struct process_image *image) {
  struct vtables *self = g_new(struct vtables, 1);
  *self = (struct vtables){typer,
                           image_cache_new(image),
                           g_array_new(FALSE, FALSE, sizeof(struct constant_region)),
                           g_hash_table_new(NULL, NULL),
                           g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
                           g_hash_table_new(NULL, NULL),
                           g_hash_table_new(NULL, NULL),
                           g_hash_table_new(NULL, NULL),
                           g_hash_table_new(NULL, NULL)};
  FOR_EACH_REGION(region, image) {
    const struct image_module *module =
        region->inode && !region->is_writable && !region->is_shared && image->modules.count
            ? bsearch(&region->range.start, image->modules.items, image->modules.count,
                      sizeof *module, compare_with_range)
            : NULL;
    const struct constant_region constant = {region->range, module, region->is_executable};
    if (module && module->first->inode == region->inode)
      g_array_append_val(self->regions, constant);
  }
  return self;
}

void vtables_free(struct vtables *self) {
  image_cache_free(self->cache);
  g_array_unref(self->regions);
  g_hash_table_unref(self->by_word);
  g_hash_table_unref(self->by_name);
  g_hash_table_unref(self->read_modules);
  g_hash_table_unref(self->vtables);
  g_hash_table_unref(self->pure_virtual);
  g_hash_table_unref(self->sized_delete);
  g_free(self);
}

// A binary search without branches, since it runs for every block. NULL if no region has `address`.
static const struct constant_region *constant_at(const struct vtables *self, uint64_t address) {
  const struct constant_region *region = (const struct constant_region *)self->regions->data;
  for (size_t count = self->regions->len, half; count > 1; count -= half) {
    half = count / 2;
    region += region[half].range.start <= address ? half : 0;
  }
  return self->regions->len && mp_range_holds(region->range, address) ? region : NULL;
}

// Returns false unless the word is in a module's read-only memory.
static bool read_constant(struct vtables *self, uint64_t address, uint64_t *word) {
  return !(address % WORD) && constant_at(self, address) &&
         cached_read(self->cache, address, word, sizeof *word);
}

// Reads the mangled name of a type_info. GCC puts a * before the name of a local class.
static bool read_name(struct vtables *self, uint64_t type_info, char name[NAME_LIMIT]) {
  uint64_t at;
  if (!read_constant(self, type_info + WORD, &at))
    return false;
  for (size_t length = 0, read = 0; length < NAME_LIMIT; read++) {
    const char *letter = constant_at(self, at + read) ? cached_bytes(self->cache, at + read) : NULL;
    if (letter && !read && *letter == '*')
      continue;
    if (!letter || (*letter && (uint8_t)*letter < 0x80 && !strchr(MANGLING_LETTERS, *letter)))
      return false;
    if (!(name[length++] = *letter))
      return length > 1;
  }
  return false;
}

// A type_info is a polymorphic object too, and that of a class has one of three classes.
static bool is_class_type_info(struct vtables *self, uint64_t type_info) {
  static const char *const classes[] = {"N10__cxxabiv117__class_type_infoE",
                                        "N10__cxxabiv120__si_class_type_infoE",
                                        "N10__cxxabiv121__vmi_class_type_infoE", NULL};
  uint64_t vtable, its_type_info;
  char name[NAME_LIMIT];
  return read_constant(self, type_info, &vtable) &&
         read_constant(self, vtable - WORD, &its_type_info) &&
         read_name(self, its_type_info, name) && g_strv_contains(classes, name);
}

// Notes a vtable's symbol. A linker may fold equal vtables, whose address then names no class.
static void add_vtable(struct vtables *self, uint64_t address, const char *symbol) {
  const char *known = NULL;
  const bool is_known =
      g_hash_table_lookup_extended(self->vtables, (void *)address, NULL, (void **)&known);
  g_hash_table_insert(self->vtables, (void *)address,
                      !is_known || !g_strcmp0(known, symbol) ? (void *)symbol : NULL);
}

// Notes the module's vtables, __cxa_pure_virtual and operator delete, unless that has been done. A
// program that is not position-independent has an undefined symbol for a function's PLT entry.
static void read_symbols(struct vtables *self, const struct image_module *module) {
  static const GElf_Word tables[] = {SHT_DYNSYM, SHT_SYMTAB};
  const struct typed_module *opened = g_hash_table_add(self->read_modules, (void *)module)
                                          ? typer_module_at(self->typer, module->range.start)
                                          : NULL;
  for (size_t table = 0; opened && table < G_N_ELEMENTS(tables); table++)
    FOR_EACH_ELF_SYMBOL(
        symbol, (opened->files->debug && table ? opened->files->debug : opened->files->binary)->elf,
        tables[table]) {
      if (!symbol.name || !symbol.entry.st_value)
        continue;
      if (!strncmp(symbol.name, "_ZTV", strlen("_ZTV")))
        add_vtable(self, opened->bias + symbol.entry.st_value, symbol.name);
      else if (g_str_has_prefix(symbol.name, "__cxa_pure_virtual"))
        g_hash_table_add(self->pure_virtual, (void *)(opened->bias + symbol.entry.st_value));
      else if (g_str_has_prefix(symbol.name, "_ZdlPvm"))
        g_hash_table_add(self->sized_delete, (void *)(opened->bias + symbol.entry.st_value));
    }
}

// No object has an abstract class, so such a vtable pointer is one that a destructor has left. GCC
// writes zeros for the two destructors of an abstract class.
static bool is_abstract(struct vtables *self, uint64_t vtable) {
  uint64_t slot, next;
  for (uint64_t at = vtable; at < vtable + (uint64_t)SLOT_LIMIT * WORD; at += WORD) {
    if (!read_constant(self, at, &slot))
      return false;
    if (!slot && at == vtable && read_constant(self, at + WORD, &next) && !next)
      return true;
    const struct constant_region *code = constant_at(self, slot);
    if (!code || !code->is_executable)
      return false;
    read_symbols(self, code->module);
    if (g_hash_table_contains(self->pure_virtual, (void *)slot))
      return true;
  }
  return false;
}

// Returns the mangled name of the class whose primary vtable this is, or NULL. Free the result.
static char *mangled_name_of(struct vtables *self, uint64_t vtable) {
  const uint64_t start = vtable - (uint64_t)2 * WORD;
  uint64_t offset_to_top, type_info;
  char name[NAME_LIMIT];
  if (!read_constant(self, start, &offset_to_top) || offset_to_top ||
      !read_constant(self, start + WORD, &type_info))
    return NULL;
  if (type_info)
    return is_class_type_info(self, type_info) && read_name(self, type_info, name) ? g_strdup(name)
                                                                                   : NULL;
  read_symbols(self, constant_at(self, start)->module);
  const char *symbol = g_hash_table_lookup(self->vtables, (void *)start);
  return symbol ? g_strndup(symbol + strlen("_ZTV"), NAME_LIMIT) : NULL;
}

struct code_place {
  struct vtables *vtables;
  const struct typed_module *module;
};

// A sized_delete_test. With lazy binding, a slot leads to the function only after the module has
// deleted an object. Until then it has left no stale vtable pointer either.
static bool is_sized_delete(void *context, uint64_t address, bool is_slot) {
  const struct code_place *place = context;
  struct vtables *self = place->vtables;
  address += place->module->bias;
  if (is_slot)
    address = mp_range_holds(place->module->range, address) ? cached_word(self->cache, address) : 0;
  const struct constant_region *code = constant_at(self, address);
  if (code)
    read_symbols(self, code->module);
  return g_hash_table_contains(self->sized_delete, (void *)address);
}

// Returns the size that the vtable's deleting destructor frees, or 0. Another virtual function may
// have the inlined destructor of a base class, so the largest size counts.
static uint64_t size_by_destructor(struct vtables *self, uint64_t vtable) {
  uint64_t size = 0, function;
  for (uint64_t slot = 0;
       slot < DESTRUCTOR_SLOTS && read_constant(self, vtable + slot * WORD, &function); slot++) {
    const struct constant_region *code = constant_at(self, function);
    struct code_place place = {self, typer_module_at(self->typer, function)};
    if (!code || !code->is_executable || !place.module)
      break;
    const uint64_t found = size_deleted_by(place.module->files->binary,
                                           function - place.module->bias, is_sized_delete, &place);
    size = MAX(size, found);
  }
  return size;
}

// Describes the class with this mangled name, whose vtable lies at `vtable`.
static struct dynamic_class describe(struct vtables *self, const char *mangled, uint64_t vtable) {
  const struct typed_module *module = typer_module_at(self->typer, vtable);
  struct dynamic_class found = {block_type_of_mangled(mangled), NULL,
                                strstr(mangled, "__shared_ptr_emplace"), 0};
  if (found.block->element && module && module->types)
    found.type = type_db_find(self->typer->db, module->types, found.block->element->name);
  const bool is_shared = found.block->form == MEMPROF_FORM_SHARED;
  if (found.type && (!found.type->size || (!is_shared && !found.type->is_polymorphic)))
    found.type = NULL;
  if (found.type && !is_shared)
    found.block = type_as_block(found.type, false);
  else if (!is_shared)
    found.size = size_by_destructor(self, vtable);
  return found;
}

// The slow path of vtables_find().
static const struct dynamic_class *identify(struct vtables *self, uint64_t vtable) {
  g_autofree char *mangled = mangled_name_of(self, vtable);
  if (!mangled || is_abstract(self, vtable))
    return NULL;
  // The same name in two anonymous namespaces is two classes.
  g_autofree char *key =
      g_strdup_printf("%s %lx", mangled, strstr(mangled, "_GLOBAL__N") ? vtable : 0);
  struct dynamic_class *known = g_hash_table_lookup(self->by_name, key);
  if (!known && g_hash_table_size(self->by_name) < TYPE_LIMIT) {
    *(known = g_new(struct dynamic_class, 1)) = describe(self, mangled, vtable);
    g_hash_table_insert(self->by_name, g_steal_pointer(&key), known);
  }
  return known;
}

bool vtables_may_have(const struct vtables *self, uint64_t word) {
  return word && !(word % WORD) && !(word >> ADDRESS_BITS) && constant_at(self, word);
}

const struct dynamic_class *vtables_find(struct vtables *self, uint64_t word) {
  void *known;
  if (!vtables_may_have(self, word))
    return NULL;
  if (g_hash_table_lookup_extended(self->by_word, (void *)word, NULL, &known))
    return known;
  const struct dynamic_class *found = identify(self, word);
  if (found || g_hash_table_size(self->by_word) < CACHE_LIMIT)
    g_hash_table_insert(self->by_word, (void *)word, (void *)found);
  return found;
}
