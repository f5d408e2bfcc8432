#include "support/headroom.h"

#include "base/bytes.h"
#include "base/print.h"
#include "os/files.h"

#include <limits.h>

enum { TEXT_CAPACITY = 8 * MP_KIB }; // memory.stat, the longest of these files, has under 3 KiB.

// The usual mount point and the file names of one version of the memory controller.
struct controller {
  const char *mount, *limit, *usage, *active_cache, *inactive_cache;
};
static const struct controller version_1 = {"/sys/fs/cgroup/memory", "/memory.limit_in_bytes",
                                            "/memory.usage_in_bytes", "total_active_file ",
                                            "total_inactive_file "},
                               version_2 = {"/sys/fs/cgroup", "/memory.max", "/memory.current",
                                            "active_file ", "inactive_file "};

// Reads the file `folder` + `name` into `text`.
static bool read_text(const char *folder, const char *name, char text[TEXT_CAPACITY]) {
  char path[PATH_MAX];
  size_t size;
  *path = '\0';
  return mp_append(path, sizeof path, "%s%s", folder, name) &&
         !mp_file_read(path, text, TEXT_CAPACITY, &size);
}

// Returns the start of the line after this one, or the end of the text.
static const char *next_line(const char *line) {
  line = mp_text_find(line, '\n');
  return line + (*line != '\0');
}

// Returns the number after `key` at the start of a line, or `otherwise` if there is none.
static size_t number_after(const char *text, const char *key, size_t otherwise) {
  for (; *text; text = next_line(text)) {
    const char *rest = mp_text_after(text, key);
    while (rest && *rest == ' ')
      rest++;
    if (rest && *rest >= '0' && *rest <= '9')
      return mp_text_read_decimal(&rest);
  }
  return otherwise;
}

// Returns what is left under one group's limit.
static size_t left_in_group(const char *folder, const struct controller *files) {
  char text[TEXT_CAPACITY];
  const size_t limit =
      read_text(folder, files->limit, text) ? number_after(text, "", SIZE_MAX) : SIZE_MAX;
  if (limit == SIZE_MAX || !read_text(folder, files->usage, text))
    return limit;
  size_t used = number_after(text, "", 0);
  if (read_text(folder, "/memory.stat", text))
    used = mp_excess(used, number_after(text, files->active_cache, 0) +
                               number_after(text, files->inactive_cache, 0));
  return mp_excess(limit, used);
}

// Returns the least that is left in the group at `path`, which ends its line, or in an ancestor. A
// container may have only its own group mounted, which is then found as the root.
static size_t left_on_path(const char *root, const char *path, const struct controller *files) {
  size_t least = SIZE_MAX;
  for (int length = (int)(mp_text_find(path, '\n') - path); length >= 0; length--) {
    char folder[PATH_MAX];
    *folder = '\0';
    if ((path[length] == '/' || path[length] == '\n') &&
        mp_append(folder, sizeof folder, "%s%s%.*s", root, files->mount, length, path))
      least = mp_min(least, left_in_group(folder, files));
  }
  return least;
}

// Each line of /proc/self/cgroup is ID:CONTROLLERS:PATH. Version 2 names no controllers.
size_t memory_headroom(const char *root) {
  char text[TEXT_CAPACITY];
  const size_t unknown = SIZE_MAX / MP_KIB,
               available = read_text(root, "/proc/meminfo", text)
                               ? number_after(text, "MemAvailable:", unknown)
                               : unknown;
  size_t least = available < unknown ? available * MP_KIB : SIZE_MAX;
  for (const char *line = read_text(root, "/proc/self/cgroup", text) ? text : ""; *line;
       line = next_line(line)) {
    const char *const names = mp_text_find(line, ':'), *path;
    if ((path = mp_text_after(names, ":memory:")))
      least = mp_min(least, left_on_path(root, path, &version_1));
    else if ((path = mp_text_after(names, "::")))
      least = mp_min(least, left_on_path(root, path, &version_2));
  }
  return least;
}
