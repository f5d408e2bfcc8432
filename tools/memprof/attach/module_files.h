// The files of a process's modules. Its profile's paths may not lead to them, since it may have
// another root, or they may be replaced. So they are held open.
#pragma once

#include "image/address_space.h"
#include "symbolize/namer.h"

struct module_files {
  int root;
  GArray *held;
};

void module_files_open(struct module_files *files, const struct address_space *space);

// A module_finder.
struct located find_module_files(void *files, const struct module *module);
