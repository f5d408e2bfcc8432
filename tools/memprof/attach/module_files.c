#include "attach/module_files.h"

#include "detour/code.h"
#include "symbolize/debug_files.h"

#include <fcntl.h>

struct opened_module {
  uint64_t bias;
  struct elf_file *binary, *debug;
};

void module_files_open(struct module_files *self, const struct live_image *live) {
  self->root = openat(live->folder, "root", O_PATH | O_CLOEXEC);
  self->opened = g_array_new(FALSE, FALSE, sizeof(struct opened_module));
  FOR_EACH_MODULE(module, &live->image) {
    struct opened_module opened = {.bias = 0};
    if ((opened.binary = open_module(live, module, &opened.bias))) {
      opened.debug = debug_file_of(opened.binary);
      g_array_append_val(self->opened, opened);
    }
  }
}

struct located find_module_files(void *files, const struct module *module) {
  const struct module_files *self = files;
  FOR_EACH_IN_ARRAY(struct opened_module, opened, self->opened) {
    if (g_str_equal(opened->binary->build_id, module->build_id) &&
        (*module->build_id || opened->bias == module->first_bias))
      return (struct located){elf_file_copy(opened->binary), elf_file_copy(opened->debug), NULL};
  }
  return locate_in_root(self->root, module);
}
