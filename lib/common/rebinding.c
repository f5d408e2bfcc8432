#include "common/rebinding.h"

#include "common/bytes.h"
#include "common/loaded_objects.h"
#include "common/loader_fields.h"
#include "common/next_symbol.h"
#include "common/system_call.h"

#include <sys/mman.h>

// As the loader has left the page of `address`, or -1 if that is unknown.
static int protection_at(const struct link_map *module, uintptr_t address) {
  const struct mp_loaded_headers loaded = mp_loaded_headers(module);
  int protection = -1;
  for (const Elf64_Phdr *header = loaded.first; header < loaded.first + loaded.count; header++) {
    uintptr_t start = module->l_addr + header->p_vaddr, end = start + header->p_memsz;
    if (header->p_type == PT_GNU_RELRO && address >= mp_round_down(start, MP_PAGE_SIZE) &&
        address < mp_round_down(end, MP_PAGE_SIZE))
      return PROT_READ;
    if (header->p_type == PT_LOAD && address >= start && address < end)
      protection = PROT_READ | (header->p_flags & PF_W ? PROT_WRITE : 0) |
                   (header->p_flags & PF_X ? PROT_EXEC : 0);
  }
  return protection;
}

static void overwrite(const struct link_map *module, const void *place, uintptr_t value) {
  uintptr_t page = mp_round_down((uintptr_t)place, MP_PAGE_SIZE);
  int protection = protection_at(module, (uintptr_t)place);
  if (protection < 0 || (uintptr_t)place % sizeof value ||
      MP_SYSTEM(mprotect, page, MP_PAGE_SIZE, protection | PROT_WRITE))
    return;
  *(volatile uintptr_t *)place = value;
  MP_SYSTEM(mprotect, page, MP_PAGE_SIZE, protection);
}

static void rebind_table(const struct link_map *module, Elf64_Sxword table_tag,
                         Elf64_Sxword size_tag, const struct mp_rebinding *rebindings,
                         size_t count) {
  const Elf64_Rela *table = mp_dynamic_table(module, table_tag);
  const Elf64_Sym *symbols = mp_dynamic_table(module, DT_SYMTAB);
  const char *names = mp_dynamic_table(module, DT_STRTAB);
  size_t rows = table ? mp_dynamic_value(module, size_tag) / sizeof *table : 0;
  for (const Elf64_Rela *row = table; rows--; row++) {
    if (!MP_BINDS_SYMBOL(ELF64_R_TYPE(row->r_info)))
      continue;
    const char *name = names + symbols[ELF64_R_SYM(row->r_info)].st_name;
    for (const struct mp_rebinding *each = rebindings; each < rebindings + count; each++)
      if (each->original && name[0] == each->name[0] && mp_text_equal(name, each->name))
        overwrite(module, (const void *)(module->l_addr + row->r_offset),
                  (uintptr_t)(module == each->library ? each->original : each->replacement));
  }
}

static void rebind_module(const struct link_map *module, const struct mp_rebinding *rebindings,
                          size_t count) {
  rebind_table(module, DT_RELA, DT_RELASZ, rebindings, count);
  rebind_table(module, DT_JMPREL, DT_PLTRELSZ, rebindings, count);
}

// Undefined symbols come before those in the hash table. They are far fewer than the relocations.
// An empty table does not say how many there are.
static bool refers_weakly(const struct link_map *module, const struct mp_rebinding *rebindings,
                          size_t count) {
  const Elf64_Sym *symbols = mp_dynamic_table(module, DT_SYMTAB);
  const char *names = mp_dynamic_table(module, DT_STRTAB);
  const uint32_t *hashes =
      mp_dynamic_table(module, DT_GNU_HASH) ?: mp_dynamic_table(module, DT_HASH);
  for (size_t index = 1; symbols && names && hashes && index < hashes[1]; index++)
    for (size_t each = 0; each < count && ELF64_ST_BIND(symbols[index].st_info) == STB_WEAK; each++)
      if (mp_text_equal(names + symbols[index].st_name, rebindings[each].name))
        return true;
  return hashes && hashes[1] == 1;
}

void mp_bind_missing(const struct link_map *module, struct mp_rebinding *rebindings, size_t count) {
  if (!refers_weakly(module, rebindings, count))
    return;
  for (struct mp_rebinding *each = rebindings; each < rebindings + count; each++)
    each->original = each->replacement;
  rebind_module(module, rebindings, count);
}

void mp_rebind(struct mp_rebinding *rebindings, size_t count) {
  for (struct mp_rebinding *each = rebindings; each < rebindings + count; each++) {
    void *original = mp_next_symbol(each->name);
    const struct link_map *library = mp_loaded_object_at(original).map;
    if (!library || original != mp_first_symbol(each->name))
      continue;
    const Elf64_Sym *symbol = mp_symbol_entry_in(library, each->name);
    if (!symbol || ELF64_ST_TYPE(symbol->st_info) != STT_FUNC)
      continue;
    each->original = original;
    each->library = library;
    overwrite(each->library, &symbol->st_value,
              (uintptr_t)each->replacement - each->library->l_addr);
  }
  for (const struct link_map *module = _r_debug.r_map; module; module = module->l_next)
    rebind_module(module, rebindings, count);
}

// The table is opened once for all.
void mp_redirect_lookups(const struct link_map *library, const struct link_map *other,
                         const char *const *names, size_t count) {
  uintptr_t start = UINTPTR_MAX, end = 0;
  for (size_t index = 0; index < count; index++) {
    const uintptr_t entry = (uintptr_t)mp_symbol_entry_in(library, names[index]);
    if (!entry || !mp_symbol_in(other, names[index]) ||
        mp_next_symbol(names[index]) != mp_symbol_in(library, names[index]))
      return;
    start = mp_min(start, mp_round_down(entry, MP_PAGE_SIZE));
    end = mp_max(end, entry + sizeof(Elf64_Sym));
  }
  const int protection = protection_at(library, end - 1);
  if (protection < 0 || MP_SYSTEM(mprotect, start, end - start, protection | PROT_WRITE))
    return;
  for (size_t index = 0; index < count; index++)
    ((Elf64_Sym *)mp_symbol_entry_in(library, names[index]))->st_value =
        (uintptr_t)mp_symbol_in(other, names[index]) - library->l_addr;
  MP_SYSTEM(mprotect, start, end - start, protection);
}
