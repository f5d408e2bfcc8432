// An ELF file that is open for reading.
//
// Invariant: every path that its contents name is opened in its `root`.
#pragma once

#include <gelf.h>
#include <glib.h>
#include <stdbool.h>

struct elf_file {
  Elf *elf;
  int descriptor;
  int root; // As for open_untrusted_path(). It owns the descriptor.
  GPtrArray *buffers;
  char *path, *real_path; // Within the root; the second has no links.
  char *build_id;         // In hexadecimal; may be empty.
};
typedef struct elf_file elf_file;

// Returns NULL unless it is a readable ELF file. What is written to its contents stays in memory.
struct elf_file *elf_file_open(const char *path);
// The same for a path as a process with that root folder sees it. `root` may be AT_FDCWD for ours.
struct elf_file *elf_file_open_in(int root, const char *path);
// The same for what was opened with O_PATH. It closes `descriptor`. The paths in such a file lead
// nowhere until it is given a root.
struct elf_file *elf_file_reopen(int descriptor, const char *path);
// Makes it a file of the process with that root, which its path may begin with. Returns `file`,
// which may be NULL.
struct elf_file *elf_file_set_root(struct elf_file *file, int root);
// Opens the same file anew. `file` may be NULL.
struct elf_file *elf_file_copy(const struct elf_file *file);
void elf_file_close(struct elf_file *file);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(elf_file, elf_file_close)

// In hexadecimal, and cut as a profile cuts it. Free it with g_free().
char *format_build_id(const void *bytes, ssize_t size);

// Closes its descriptors. The contents stay.
void elf_file_close_descriptors(struct elf_file *file);

// Call before reading its DWARF.
void elf_file_unpack(struct elf_file *file);

bool elf_file_has_dwarf(const struct elf_file *file);

// Finds the first program header of this type.
bool elf_file_find_header(const struct elf_file *file, uint32_t type, GElf_Phdr *header);

uint64_t elf_file_address_of_offset(const struct elf_file *file, uint64_t offset);

// A position in the symbol tables of one type, SHT_SYMTAB or SHT_DYNSYM.
struct elf_symbol {
  GElf_Sym entry;
  const char *name; // The file's. NULL if it cannot be read.

  Elf *elf;
  GElf_Word table_type, names_section;
  Elf_Scn *section;
  Elf_Data *table;
  int next;
};

// Returns false after the last. It leaves out the empty entry that begins each table.
bool elf_next_symbol(struct elf_symbol *symbol);

#define FOR_EACH_ELF_SYMBOL(symbol, file, type)                                                    \
  for (struct elf_symbol symbol = {.elf = (file), .table_type = (type)};                           \
       elf_next_symbol(&(symbol));)

// Appends the names of the functions, or else of the variables, in the tables of one type, and adds
// their places in `names` to `ranges`. Of aliases the exported ones come last, and so win.
void elf_add_symbols(Elf *elf, GElf_Word table_type, bool wants_variables, GArray *ranges,
                     GPtrArray *names);
