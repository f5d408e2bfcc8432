// An ELF file that is open for reading through libelf. It may belong to a process in a container or
// chroot, whose root folder is not ours.
//
// Invariant: every path that the file's contents name is opened within its `root`.
#pragma once

#include <gelf.h>
#include <glib.h>
#include <stdbool.h>

struct elf_file {
  Elf *elf;
  int descriptor;
  int root; // As for open_untrusted_path(). The file owns this descriptor.
  GPtrArray *buffers;
  char *path, *real_path; // Within the root. `real_path` has no symbolic links.
  char *build_id;         // In hexadecimal; may be empty.
};
typedef struct elf_file elf_file;

// Returns NULL unless `path` is a readable ELF file. The mapping is private, so writing to the
// contents does not change the file.
struct elf_file *elf_file_open(const char *path);
// elf_file_open() for a path as seen from the root folder `root`, which is AT_FDCWD for ours.
struct elf_file *elf_file_open_in(int root, const char *path);
// elf_file_open() for a descriptor from O_PATH, which it closes. No path that the file names can be
// opened until elf_file_set_root().
struct elf_file *elf_file_reopen(int descriptor, const char *path);
// Sets the file's root folder, and removes that folder from the start of its paths. Returns `file`,
// which may be NULL.
struct elf_file *elf_file_set_root(struct elf_file *file, int root);
// Opens the same file anew. `file` may be NULL.
struct elf_file *elf_file_copy(const struct elf_file *file);
void elf_file_close(struct elf_file *file);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(elf_file, elf_file_close)

// A build id in hexadecimal, cut to the length that a profile stores. Free it with g_free().
char *format_build_id(const void *bytes, ssize_t size);

// Closes the file's descriptors. Its contents stay readable.
void elf_file_close_descriptors(struct elf_file *file);

// Decompresses the file's sections. Call it before reading the DWARF.
void elf_file_unpack(struct elf_file *file);

bool elf_file_has_dwarf(const struct elf_file *file);

// Finds the first program header of this type.
bool elf_file_find_header(const struct elf_file *file, uint32_t type, GElf_Phdr *header);

uint64_t elf_file_address_of_offset(const struct elf_file *file, uint64_t offset);

// The contents from `address` to the end of its segment, or NULL.
const uint8_t *bytes_at(const struct elf_file *file, uint64_t address, size_t *size);

// A position in the symbol tables of one type, SHT_SYMTAB or SHT_DYNSYM.
struct elf_symbol {
  GElf_Sym entry;
  const char *name; // Owned by the file. NULL if it cannot be read.

  Elf *elf;
  GElf_Word table_type, names_section;
  Elf_Scn *section;
  Elf_Data *table;
  int next;
};

// Moves to the next symbol, skipping the empty entry that begins each table. Returns false after
// the last.
bool elf_next_symbol(struct elf_symbol *symbol);

#define FOR_EACH_ELF_SYMBOL(symbol, file, type)                                                    \
  for (struct elf_symbol symbol = {.elf = (file), .table_type = (type)};                           \
       elf_next_symbol(&(symbol));)

// Appends to `names` the functions, or with `wants_variables` the variables, in the tables of one
// type. Adds each one's addresses to `ranges`, with its index in `names` as the value. Among
// aliases the exported names come last, so ranges_find() prefers them.
void elf_add_symbols(Elf *elf, GElf_Word table_type, bool wants_variables, GArray *ranges,
                     GPtrArray *names);
