#include "loader/next_symbol.h"

#include "base/bytes.h"
#include "base/print.h"
#include "os/system_call.h"

#include <link.h>
#include <sys/auxv.h>

enum { VERSION_NOT_DEFAULT = 0x8000 };

struct symbol_tables {
  const Elf64_Sym *symbols;
  const char *names;
  const Elf64_Half *versions;
  const uint32_t *gnu_hash;
  const uint32_t *classic_hash;
};

uintptr_t mp_dynamic_value(const struct link_map *module, Elf64_Sxword tag) {
  for (const Elf64_Dyn *entry = module->l_ld; entry && entry->d_tag != DT_NULL; entry++)
    if (entry->d_tag == tag)
      return entry->d_un.d_val;
  return 0;
}

// The loader relocates these entries, unless the section is read-only as in the vDSO.
static const void *table_at(const struct link_map *module, uintptr_t address) {
  return (const void *)(address && address < module->l_addr ? address + module->l_addr : address);
}

const void *mp_dynamic_table(const struct link_map *module, Elf64_Sxword tag) {
  return table_at(module, mp_dynamic_value(module, tag));
}

// One pass finds them all, since start-up makes hundreds of lookups.
static struct symbol_tables tables_of(const struct link_map *module) {
  struct symbol_tables tables = {NULL, NULL, NULL, NULL, NULL};
  for (const Elf64_Dyn *entry = module->l_ld; entry && entry->d_tag != DT_NULL; entry++) {
    if (entry->d_tag == DT_SYMTAB)
      tables.symbols = table_at(module, entry->d_un.d_val);
    else if (entry->d_tag == DT_STRTAB)
      tables.names = table_at(module, entry->d_un.d_val);
    else if (entry->d_tag == DT_VERSYM)
      tables.versions = table_at(module, entry->d_un.d_val);
    else if (entry->d_tag == DT_GNU_HASH)
      tables.gnu_hash = table_at(module, entry->d_un.d_val);
    else if (entry->d_tag == DT_HASH)
      tables.classic_hash = table_at(module, entry->d_un.d_val);
  }
  return tables;
}

static bool defines(const struct symbol_tables *tables, uint32_t index, const char *name) {
  const Elf64_Sym *symbol = &tables->symbols[index];
  return symbol->st_shndx != SHN_UNDEF &&
         !(tables->versions && tables->versions[index] & VERSION_NOT_DEFAULT) &&
         mp_text_equal(tables->names + symbol->st_name, name);
}

static uint32_t search_gnu_hash(const struct symbol_tables *tables, const char *name) {
  uint32_t hash = 5381;
  for (const char *letter = name; *letter; letter++)
    hash = hash * 33 + (unsigned char)*letter;

  const uint32_t *header = tables->gnu_hash;
  uint32_t bucket_count = header[0], first_hashed = header[1], filter_words = header[2];
  const uint32_t *buckets = header + 4 + (size_t)2 * filter_words;
  const uint32_t *hashes = buckets + bucket_count;
  for (uint32_t index = bucket_count ? buckets[hash % bucket_count] : 0; index; index++) {
    uint32_t listed = hashes[index - first_hashed];
    if ((listed | 1) == (hash | 1) && defines(tables, index, name))
      return index;
    if (listed & 1)
      break;
  }
  return STN_UNDEF;
}

// Modules with only a DT_HASH table are rare, so this searches linearly and uses the table only for
// the number of symbols.
static uint32_t search_all(const struct symbol_tables *tables, const char *name) {
  for (uint32_t index = 1; tables->classic_hash && index < tables->classic_hash[1]; index++)
    if (defines(tables, index, name))
      return index;
  return STN_UNDEF;
}

const Elf64_Sym *mp_symbol_entry_in(const struct link_map *module, const char *name) {
  const struct symbol_tables tables = tables_of(module);
  if (!tables.symbols || !tables.names)
    return NULL;
  uint32_t index = tables.gnu_hash ? search_gnu_hash(&tables, name) : search_all(&tables, name);
  return index == STN_UNDEF ? NULL : &tables.symbols[index];
}

// The GNU table has no count. Its last chain ends with the last symbol.
size_t mp_symbol_count(const struct link_map *module) {
  const uint32_t *header = mp_dynamic_table(module, DT_GNU_HASH);
  if (!header) {
    const uint32_t *classic = mp_dynamic_table(module, DT_HASH);
    return classic ? classic[1] : 0;
  }
  const uint32_t *buckets = header + 4 + (size_t)2 * header[2], *hashes = buckets + header[0];
  size_t last = 0;
  for (const uint32_t *bucket = buckets; bucket < hashes; bucket++)
    last = mp_max(last, *bucket);
  while (last && !(hashes[last - header[1]] & 1))
    last++;
  return last + 1;
}

void *mp_symbol_in(const struct link_map *module, const char *name) {
  const Elf64_Sym *symbol = mp_symbol_entry_in(module, name);
  if (!symbol)
    return NULL;
  void *address = (void *)(module->l_addr + symbol->st_value);
  return ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC
             ? ((void *(*)(uint64_t))address)(getauxval(AT_HWCAP))
             : address;
}

bool mp_program_defines(const char *name) { return mp_symbol_in(_r_debug.r_map, name); }

void *mp_first_symbol(const char *name) {
  void *address = NULL;
  for (const struct link_map *module = _r_debug.r_map; module && !address; module = module->l_next)
    address = mp_symbol_in(module, name);
  return address;
}

static void *search(const char *name, bool after_ours) {
  bool passed_ours = false;
  for (const struct link_map *module = _r_debug.r_map; module; module = module->l_next) {
    bool is_ours = module->l_ld == _DYNAMIC;
    void *address = passed_ours == after_ours && !is_ours ? mp_symbol_in(module, name) : NULL;
    if (address)
      return address;
    passed_ours |= is_ours;
  }
  return NULL;
}

void *mp_next_symbol(const char *name) { return search(name, true); }

void *mp_next_symbol_required(const char *name) {
  void *address = search(name, true) ?: search(name, false);
  if (!address) {
    mp_error("no shared library defines %s; the program must link libc dynamically", name);
    MP_SYSTEM(exit_group, 1);
  }
  return address;
}

void mp_bytes_use_libc(void) {
  mp_move = mp_next_symbol_required("memmove");
  mp_fill = mp_next_symbol_required("memset");
}
