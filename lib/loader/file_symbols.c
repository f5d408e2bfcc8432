#include "loader/file_symbols.h"

#include "base/bytes.h"
#include "loader/modules.h"
#include "os/mapping.h"
#include "os/system_call.h"

#include <fcntl.h>
#include <sys/auxv.h>

enum { PIECE_SYMBOLS = 2048, NAME_CAPACITY = 64 };

union piece {
  Elf64_Sym symbols[PIECE_SYMBOLS];
  char text[PIECE_SYMBOLS * sizeof(Elf64_Sym)];
};

struct search {
  long file;
  Elf64_Shdr symbols, texts;
  union piece *piece;
  // The part of the string table in which the sought prefix occurs.
  uint64_t first_name, last_name;
};

static bool read_at(const struct search *search, uint64_t offset, void *to, size_t size) {
  return MP_SYSTEM(pread64, search->file, to, size, offset) == (long)size;
}

// Reads the headers of .symtab and its string table. Linkers put those among the last sections.
static bool find_tables(struct search *search) {
  Elf64_Ehdr header = {.e_shnum = 0};
  if (!read_at(search, 0, &header, sizeof header))
    return false;
  for (size_t index = header.e_shnum; index--;) {
    if (!read_at(search, header.e_shoff + index * sizeof(Elf64_Shdr), &search->symbols,
                 sizeof search->symbols) ||
        search->symbols.sh_flags & SHF_EXECINSTR)
      return false;
    if (search->symbols.sh_type == SHT_SYMTAB)
      return read_at(search, header.e_shoff + search->symbols.sh_link * sizeof(Elf64_Shdr),
                     &search->texts, sizeof search->texts);
  }
  return false;
}

// Sets `first_name` and `last_name`. Returns false if no name has the prefix.
static bool find_prefix(struct search *search) {
  enum { LENGTH = sizeof MP_SOUGHT_PREFIX - 1 };
  const char *const text = search->piece->text;
  search->first_name = UINT64_MAX;
  // Consecutive pieces overlap, so that each occurrence lies wholly in one.
  for (uint64_t start = 0; start + LENGTH < search->texts.sh_size;
       start += sizeof *search->piece - LENGTH) {
    const size_t size = mp_min(sizeof *search->piece, search->texts.sh_size - start);
    if (!read_at(search, search->texts.sh_offset + start, search->piece, size))
      return false;
    for (size_t at = 0; at + LENGTH < size; at++) {
      uint32_t word;
      __builtin_memcpy(&word, text + at, sizeof word);
      if (MP_LIKELY(word != ('_' | '_' << 8 | 'l' << 16 | 's' << 24)) ||
          !mp_bytes_equal(text + at, MP_SOUGHT_PREFIX, LENGTH))
        continue;
      search->first_name = mp_min(search->first_name, start + at);
      search->last_name = start + at;
    }
  }
  return search->first_name != UINT64_MAX;
}

// Whether the address, as the file has it, lies in the program's loaded code.
static bool is_code(const struct mp_module *program, uint64_t address) {
  for (const Elf64_Phdr *header = program->headers;
       header < program->headers + program->header_count; header++)
    if (header->p_type == PT_LOAD && header->p_flags & PF_X &&
        address - header->p_vaddr < header->p_filesz)
      return true;
  return false;
}

// Reads the symbol's name, if it is a function that may be sought. A hidden function is local in
// the table, like a static one, so both are accepted.
static bool read_name(const struct search *search, const Elf64_Sym *symbol,
                      char name[NAME_CAPACITY]) {
  if (symbol->st_name < search->first_name || symbol->st_name > search->last_name ||
      ELF64_ST_TYPE(symbol->st_info) != STT_FUNC || symbol->st_shndx == SHN_UNDEF ||
      !is_code(mp_modules_first(), symbol->st_value))
    return false;
  mp_fill(name, 0, NAME_CAPACITY);
  return MP_SYSTEM(pread64, search->file, name, NAME_CAPACITY - 1,
                   search->texts.sh_offset + symbol->st_name) > 0;
}

static void find_symbols(const struct search *search, const char *const *names, void **functions,
                         size_t count) {
  const size_t total = search->symbols.sh_size / sizeof(Elf64_Sym);
  for (size_t first = 0; first < total; first += PIECE_SYMBOLS) {
    const size_t batch = mp_min(total - first, PIECE_SYMBOLS);
    if (!read_at(search, search->symbols.sh_offset + first * sizeof(Elf64_Sym), search->piece,
                 batch * sizeof(Elf64_Sym)))
      return;
    for (const Elf64_Sym *symbol = search->piece->symbols; symbol < search->piece->symbols + batch;
         symbol++) {
      char name[NAME_CAPACITY];
      if (!read_name(search, symbol, name))
        continue;
      for (size_t index = 0; index < count; index++)
        if (!functions[index] && mp_text_equal(name, names[index]))
          functions[index] = (void *)(mp_modules_first()->bias + symbol->st_value);
    }
  }
}

// Whether the file's program headers are those that are loaded. /proc/self/exe names another file
// under an emulator, and if the loader was run as a program.
static bool is_loaded_file(const struct search *search, const struct mp_module *program) {
  Elf64_Ehdr header = {.e_phnum = 0};
  const size_t size = program->header_count * sizeof *program->headers;
  return read_at(search, 0, &header, sizeof header) && header.e_phnum == program->header_count &&
         size <= sizeof *search->piece && read_at(search, header.e_phoff, search->piece, size) &&
         mp_bytes_equal(search->piece, program->headers, size);
}

void mp_find_unexported(const char *const *names, void **functions, size_t count) {
  const struct mp_module *program = mp_modules_first();
  if (!program)
    return;
  struct search search = {.file = MP_SYSTEM(openat, AT_FDCWD,
                                            getauxval(AT_BASE) ? "/proc/self/exe" : program->path,
                                            O_RDONLY | O_CLOEXEC)};
  if (search.file < 0)
    return;
  if (find_tables(&search) && (search.piece = mp_map(sizeof *search.piece, "memprof symbols", 0)) &&
      is_loaded_file(&search, program) && find_prefix(&search))
    find_symbols(&search, names, functions, count);
  mp_unmap(search.piece, sizeof *search.piece);
  MP_SYSTEM(close, search.file);
}
