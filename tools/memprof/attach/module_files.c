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
      held.debug = open_debug_file(space, held.binary);
      g_array_append_val(self->held, held);
    }
  }
}

static struct elf_file *copy_of(const struct elf_file *file) {
  return file ? elf_file_reopen(dup(file->descriptor), file->path) : NULL;
}

// Of one that was loaded later, only a build id shows that the file is still the same.
struct located find_module_files(void *files, const struct module *module) {
  const struct module_files *self = files;
  for (size_t index = 0; index < self->held->len; index++) {
    const struct held_module *held = &g_array_index(self->held, struct held_module, index);
    if (g_str_equal(held->binary->build_id, module->build_id) &&
        (*module->build_id || held->bias == module->first_bias))
      return (struct located){copy_of(held->binary), copy_of(held->debug), NULL};
  }
  g_autoptr(elf_file) file =
      module->path && *module->build_id ? elf_file_open_in(self->root, module->path) : NULL;
  if (!file || !g_str_equal(file->build_id, module->build_id))
    return (struct located){0};
  struct elf_file *debug = debug_file_of(file, self->root) ?: debug_file_of(file, AT_FDCWD);
  return (struct located){g_steal_pointer(&file), debug, NULL};
}
