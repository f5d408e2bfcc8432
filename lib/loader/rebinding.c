#include "loader/rebinding.h"

#include "base/bytes.h"
#include "loader/loaded_objects.h"
#include "loader/loader_fields.h"
#include "loader/next_symbol.h"
#include "os/system_call.h"

#include <sys/mman.h>

// The protection that the loader gave the page of `address`, or -1 if it is unknown.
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

static bool overwrite(const struct link_map *module, const void *place, const void *bytes,
                      size_t size) {
  const uintptr_t start = mp_round_down((uintptr_t)place, MP_PAGE_SIZE),
                  length = (uintptr_t)place + size - start;
  const int protection = protection_at(module, (uintptr_t)place);
  if (protection < 0 || MP_SYSTEM(mprotect, start, length, protection | PROT_WRITE))
    return false;
  mp_move((void *)place, bytes, size);
  MP_SYSTEM(mprotect, start, length, protection);
  return true;
}

// Makes a module's symbol table writable, or protects it again. Returns false on failure.
static bool open_symbols(const struct link_map *module, bool is_writable) {
  const Elf64_Sym *symbols = mp_dynamic_table(module, DT_SYMTAB);
  const uintptr_t start = mp_round_down((uintptr_t)symbols, MP_PAGE_SIZE),
                  end = (uintptr_t)(symbols + mp_symbol_count(module));
  const int protection = protection_at(module, end - 1);
  return protection >= 0 && protection == protection_at(module, (uintptr_t)symbols) &&
         !MP_SYSTEM(mprotect, start, end - start, protection | (is_writable ? PROT_WRITE : 0));
}

// An iterator over those relocations of a module that store the address of a symbol.
struct references {
  const Elf64_Rela *next[2], *end[2];
  const Elf64_Sym *symbols;
  const char *names;
  // The current reference.
  const char *name;
  bool is_import;
  uintptr_t offset;
};

// Skips the relative relocations, which come first and are the majority.
static struct references references_of(const struct link_map *module) {
  const Elf64_Rela *data = mp_dynamic_table(module, DT_RELA),
                   *calls = mp_dynamic_table(module, DT_JMPREL);
  return (struct references){
      .next = {data ? data + mp_dynamic_value(module, DT_RELACOUNT) : NULL, calls},
      .end = {data ? data + mp_dynamic_value(module, DT_RELASZ) / sizeof *data : NULL,
              calls ? calls + mp_dynamic_value(module, DT_PLTRELSZ) / sizeof *calls : NULL},
      .symbols = mp_dynamic_table(module, DT_SYMTAB),
      .names = mp_dynamic_table(module, DT_STRTAB)};
}

static bool next_reference(struct references *all) {
  for (size_t table = 0; table < MP_COUNT(all->next); table++) {
    while (all->next[table] < all->end[table]) {
      const Elf64_Rela *row = all->next[table]++;
      if (!MP_BINDS_SYMBOL(ELF64_R_TYPE(row->r_info)))
        continue;
      const Elf64_Sym *symbol = &all->symbols[ELF64_R_SYM(row->r_info)];
      all->name = all->names + symbol->st_name;
      all->is_import = symbol->st_shndx == SHN_UNDEF;
      all->offset = row->r_offset;
      return true;
    }
  }
  return false;
}

bool mp_imports_any(const struct link_map *module, bool (*is_wanted)(const char *name)) {
  for (struct references each = references_of(module); next_reference(&each);)
    if (each.is_import && is_wanted(each.name))
      return true;
  return false;
}

// A reference that must keep the original is bound now, or lazy binding would find the replacement.
static bool rebind_module(const struct link_map *module, const struct mp_rebinding *first,
                          bool is_exempt) {
  bool is_complete = true;
  for (struct references reference = references_of(module); first && next_reference(&reference);) {
    const struct mp_rebinding *each = first;
    while (each &&
           (reference.name[0] != each->name[0] || !mp_text_equal(reference.name, each->name)))
      each = each->next_bound;
    if (!each)
      continue;
    const bool stays =
        is_exempt || module == each->library || (each->only_observes && !reference.is_import);
    const void *target = stays ? each->original : each->replacement;
    if (!stays && each->only_observes)
      is_complete = false;
    else if (!overwrite(module, (const void *)(module->l_addr + reference.offset), &target,
                        sizeof target))
      is_complete &= stays;
  }
  return is_complete;
}

// A quick test before reading the relocations, which far outnumber the undefined symbols. Those
// symbols precede the hashed ones. An empty hash table does not give their number, so the answer is
// then yes.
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
  for (size_t index = 1; index < count; index++)
    rebindings[index - 1].next_bound = &rebindings[index];
  rebind_module(module, rebindings, false);
}

bool mp_rebind(struct mp_rebinding *rebindings, size_t count, const struct link_map *exempt) {
  // The rebindings whose original the modules' references resolve to.
  struct mp_rebinding *bound = NULL;
  const struct link_map *opened = NULL; // Its symbol table is writable.
  for (struct mp_rebinding *each = rebindings; each < rebindings + count; each++) {
    const Elf64_Sym *symbol = each->library ? mp_symbol_entry_in(each->library, each->name) : NULL;
    if (!symbol || (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC &&
                    ELF64_ST_TYPE(symbol->st_info) != STT_GNU_IFUNC))
      continue;
    each->original = mp_symbol_in(each->library, each->name);
    if (each->original == mp_first_symbol(each->name)) {
      each->next_bound = bound;
      bound = each;
    }
    Elf64_Sym changed = *symbol;
    changed.st_value = (uintptr_t)each->replacement - each->library->l_addr;
    changed.st_info = ELF64_ST_INFO(ELF64_ST_BIND(symbol->st_info),
                                    each->only_observes ? STT_GNU_IFUNC : STT_FUNC);
    if (opened != each->library) {
      if (opened)
        open_symbols(opened, false);
      opened = open_symbols(each->library, true) ? each->library : NULL;
    }
    if (opened)
      mp_move((Elf64_Sym *)symbol, &changed, sizeof changed);
  }
  if (opened)
    open_symbols(opened, false);
  bool is_complete = true;
  for (const struct link_map *module = _r_debug.r_map; module; module = module->l_next)
    is_complete &= rebind_module(module, bound, module == exempt);
  return is_complete;
}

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
