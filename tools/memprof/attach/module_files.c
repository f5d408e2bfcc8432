#include "attach/module_files.h"

#include "symbolize/debug_files.h"

#include <fcntl.h>
#include <unistd.h>

struct held_module {
  uint64_t bias;
  struct elf_file *binary, *debug;
};

void module_files_open(struct module_files *self, const struct address_space *space) {
  self->root = openat(space->folder, "root", O_PATH | O_CLOEXEC);
  self->held = g_array_new(FALSE, FALSE, sizeof(struct held_module));
  FOR_EACH_MODULE(module, space) {
    struct held_module held = {.bias = 0};
    if ((held.binary = open_module(space, module, &held.bias))) {
      held.debug = debug_file_of(held.binary);
      g_array_append_val(self->held, held);
    }
  }
}

struct located find_module_files(void *files, const struct module *module) {
  const struct module_files *self = files;
  for (size_t index = 0; index < self->held->len; index++) {
    const struct held_module *held = &g_array_index(self->held, struct held_module, index);
    if (g_str_equal(held->binary->build_id, module->build_id) &&
        (*module->build_id || held->bias == module->first_bias))
      return (struct located){elf_file_copy(held->binary), elf_file_copy(held->debug), NULL};
  }
  return locate_in_root(self->root, module);
}
