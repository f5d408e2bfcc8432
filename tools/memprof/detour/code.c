#include "detour/code.h"

#include <string.h>

static bool is_defined(const struct elf_symbol *symbol) {
  return symbol->name && symbol->entry.st_shndx != SHN_UNDEF;
}

static struct function function_of(const struct elf_symbol *symbol) {
  return (struct function){symbol->entry.st_value, symbol->entry.st_size, symbol->name};
}

static void add_from_tables(const struct elf_file *file, GElf_Word type, GArray *functions) {
  FOR_EACH_ELF_SYMBOL(symbol, file->elf, type) {
    const struct function function = function_of(&symbol);
    if (is_defined(&symbol) && GELF_ST_TYPE(symbol.entry.st_info) == STT_FUNC)
      g_array_append_val(functions, function);
  }
}

void add_functions(const struct elf_file *file, GArray *functions) {
  add_from_tables(file, SHT_DYNSYM, functions);
  add_from_tables(file, SHT_SYMTAB, functions);
}

struct function exported_symbol(const struct elf_file *file, const char *name) {
  FOR_EACH_ELF_SYMBOL(symbol, file->elf, SHT_DYNSYM) {
    if (is_defined(&symbol) && g_str_equal(symbol.name, name))
      return function_of(&symbol);
  }
  return (struct function){0, 0, NULL};
}

uint64_t exported_address(const struct elf_file *file, const char *name) {
  return exported_symbol(file, name).address;
}

bool has_local_functions(const struct elf_file *file) {
  FOR_EACH_ELF_SYMBOL(symbol, file->elf, SHT_SYMTAB) {
    if (symbol.entry.st_info == GELF_ST_INFO(STB_LOCAL, STT_FUNC))
      return true;
  }
  return false;
}

static int compare_addresses(const void *left, const void *right) {
  const uint64_t first = *(const uint64_t *)left, second = *(const uint64_t *)right;
  return (first > second) - (first < second);
}

// Linkers write .eh_frame_hdr in one encoding only: pairs of 32-bit offsets from its beginning.
GArray *function_starts(const struct elf_file *file, const GArray *functions) {
  enum { HEADING = 12, ROW = 8 };
  GArray *starts = g_array_new(FALSE, FALSE, sizeof(uint64_t));
  GElf_Phdr header;
  size_t size = 0;
  const uint8_t *table = elf_file_find_header(file, PT_GNU_EH_FRAME, &header)
                             ? bytes_at(file, header.p_vaddr, &size)
                             : NULL;
  if (table && size >= HEADING && !memcmp(table, "\x01\x1b\x03\x3b", 4))
    for (size_t at = HEADING; at + ROW <= MIN(size, header.p_filesz); at += ROW) {
      int32_t offset;
      memcpy(&offset, table + at, sizeof offset);
      g_array_append_vals(starts, &(uint64_t){header.p_vaddr + (uint64_t)offset}, 1);
    }
  for (size_t index = 0; index < functions->len; index++)
    g_array_append_val(starts, g_array_index(functions, struct function, index).address);
  g_array_sort(starts, compare_addresses);
  return starts;
}

static const char *import_stored_at(const struct elf_file *file, uint64_t address) {
  GElf_Shdr header, symbols_header;
  GElf_Rela relocation;
  GElf_Sym symbol;
  for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
    Elf_Data *table = gelf_getshdr(section, &header) && header.sh_type == SHT_RELA
                          ? elf_getdata(section, NULL)
                          : NULL;
    Elf_Scn *symbols = table ? elf_getscn(file->elf, header.sh_link) : NULL;
    for (int index = 0; symbols && gelf_getrela(table, index, &relocation); index++)
      if (relocation.r_offset == address && gelf_getshdr(symbols, &symbols_header) &&
          gelf_getsym(elf_getdata(symbols, NULL), (int)GELF_R_SYM(relocation.r_info), &symbol))
        return elf_strptr(file->elf, symbols_header.sh_link, symbol.st_name);
  }
  return NULL;
}

// The call goes through the GOT, either directly or by a PLT stub.
const char *import_called_by(const struct elf_file *file, const struct instruction *instruction) {
  enum { LONGEST_STUB = 24 };
  if (!instruction->leaves)
    return NULL;
  if (!instruction->target)
    return instruction->operand ? import_stored_at(file, instruction->operand) : NULL;
  FOR_EACH_INSTRUCTION(each, file, instruction->target, instruction->target + LONGEST_STUB) {
    if (each.leaves || each.target)
      return each.operand ? import_stored_at(file, each.operand) : NULL;
  }
  return NULL;
}
