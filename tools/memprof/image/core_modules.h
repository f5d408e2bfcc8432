// The modules of a core. A core leaves out the pages that a binary has, except the first page of
// each, which has the ELF headers and the build id.
//
// Invariant: a binary is used only if it is an ELF file that has the build id and the segments that
//            the core shows. Without a build id, its whole first page must be equal, and it must
//            be older than the core or named by the user.
#pragma once

#include "image/stored.h"
#include "symbolize/locator.h"

// The first page of an ELF file, as the process had it.
struct module_header {
  union {
    Elf64_Ehdr elf;
    char bytes[MP_SMALLEST_PAGE_SIZE];
  };
  size_t load_count;
  Elf64_Phdr
      loads[16]; // Its PT_LOAD segments, at their addresses in the file. Linkers make 2 to 6.
  uint64_t bias; // What the process adds to those addresses.
};

// Returns false unless the image has the headers of a program or library at `address`.
bool module_header_read(struct module_header *header, const struct process_image *image,
                        uint64_t address);

struct core_module {
  char *build_id; // In hexadecimal. Empty if the module has none, or the core lacks its first page.
  uint64_t bias;  // The difference between an address in the process and in the file.
  char *problem;  // A sentence on why its binary is not used, or NULL.
};

// Finds the binary of each module, and adds it to the image. `date` is when the core was written.
// Returns a core_module for each module of the image, or NULL if one of the `places` is unusable.
GArray *find_core_binaries(struct stored_image *stored, const struct search_places *places,
                           struct timespec date, GError **error);
