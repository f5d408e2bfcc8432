// Opens the ELF file behind a module of a running process. The module's path may lead elsewhere:
// the process may have another root folder, and the file may have been replaced or deleted.
//
// Invariant: a file is returned only if its first bytes equal those in the process's memory.
#pragma once

#include "image/live.h"
#include "symbolize/elf_file.h"

// Returns NULL if `module` is NULL or its file cannot be found. Otherwise `*bias` is the difference
// between an address in the process and the same address in the file.
struct elf_file *open_module(const struct live_image *live, const struct image_module *module,
                             uint64_t *bias);
