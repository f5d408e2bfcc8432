#include "image/module_file.h"

#include "support/root_path.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

// Closes `file` and returns NULL unless it is the module's. The first KiB has the ELF headers and
// the build id.
static struct elf_file *keep_if_mapped(struct elf_file *file, const struct live_image *live,
                                       const struct image_module *module) {
  char mapped[MP_KIB];
  size_t size = 0;
  const char *bytes = file ? elf_rawfile(file->elf, &size) : NULL;
  if (size >= sizeof mapped &&
      image_read(&live->image, module->range.start, mapped, sizeof mapped) &&
      !memcmp(mapped, bytes, sizeof mapped))
    return file;
  elf_file_close(file);
  return NULL;
}

static struct elf_file *open_by_link(const struct live_image *live, const char *link,
                                     const struct image_module *module) {
  const int found = openat(live->folder, link, O_PATH | O_CLOEXEC);
  return keep_if_mapped(found < 0 ? NULL : elf_file_reopen(found, module->path), live, module);
}

// The link in map_files always leads to the right file, but only root may follow it.
struct elf_file *open_module(const struct live_image *live, const struct image_module *module,
                             uint64_t *bias) {
  if (!module)
    return NULL;
  g_autofree char *link =
      g_strdup_printf("map_files/%lx-%lx", module->range.start, mp_range_end(module->first->range));
  const int root = openat(live->folder, "root", O_PATH | O_CLOEXEC);
  struct elf_file *file = open_by_link(live, link, module) ?: open_by_link(live, "exe", module);
  if (!file)
    file =
        keep_if_mapped(elf_file_open_in(root, path_inside_root(root, module->path)), live, module);
  file = file ?: keep_if_mapped(elf_file_open(module->path), live, module);
  GElf_Phdr first = {.p_vaddr = 0};
  elf_file_set_root(file, root);
  close(root);
  if (file)
    elf_file_find_header(file, PT_LOAD, &first);
  *bias = module->range.start - mp_round_down(first.p_vaddr, MP_PAGE_SIZE);
  return file;
}
