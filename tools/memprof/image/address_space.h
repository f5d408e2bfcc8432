// The mappings of a running process, its memory, and the files behind its modules.
//
// Invariant: a file is handed out only if it begins as its mapping does.
#pragma once

#include "symbolize/elf_file.h"

#include <stdint.h>

struct mapping {
  uint64_t start, end, offset, inode;
  bool is_executable;
  char *path; // May be empty, or a name in brackets.
};

// A file that is mapped from its beginning, and has code.
struct loaded_module {
  const struct mapping *first;
  uint64_t end;
};

struct address_space {
  int folder; // The process's, or a thread's, in /proc. It is borrowed.
  int memory;
  GArray *mappings, *modules; // Both rising.
};
typedef struct address_space address_space;

// `mode` is O_RDONLY or O_RDWR. Sets errno if it fails.
bool address_space_open(struct address_space *space, int folder, int mode);
void address_space_close(struct address_space *space);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(address_space, address_space_close)

// Reads the mappings anew. What pointed into them is gone.
void address_space_update(struct address_space *space);

// These fail once the process has ended or called exec. Code can be written too.
bool memory_read(const struct address_space *space, uint64_t address, void *bytes, size_t size);
bool memory_write(const struct address_space *space, uint64_t address, const void *bytes,
                  size_t size);

// These three may give NULL.
const struct mapping *mapping_at(const struct address_space *space, uint64_t address);
const struct loaded_module *module_at(const struct address_space *space, uint64_t address);
// `type` is that of an address in the auxiliary vector: AT_ENTRY for the program.
const struct loaded_module *module_of_kind(const struct address_space *space, uint64_t type);

// NULL if it cannot be had. `*bias` is what has been added to its addresses.
struct elf_file *open_module(const struct address_space *space, const struct loaded_module *module,
                             uint64_t *bias);

#define FOR_EACH_MODULE(module, space)                                                             \
  for (const struct loaded_module *module = (const struct loaded_module *)(space)->modules->data,  \
                                  *last = (module) + (space)->modules->len;                        \
       (module) < last; (module)++)
