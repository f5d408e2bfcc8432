// Keeps the files of an attached process's modules open, to look up symbol names later. The paths
// in the profile may not lead to these files: the process may have another root folder, and a file
// may be replaced while we record.
#pragma once

#include "image/module_file.h"
#include "symbolize/namer.h"

struct module_files {
  int root; // A descriptor of the process's root folder.
  GArray *opened;
};

void module_files_open(struct module_files *files, const struct live_image *live);

// A module_finder (symbolize/namer.h). `files` is a struct module_files.
struct located find_module_files(void *files, const struct module *module);
