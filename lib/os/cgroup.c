#include "os/cgroup.h"

#include "base/bytes.h"
#include "base/print.h"
#include "os/system_call.h"

#include <fcntl.h>
#include <limits.h>

enum { TEXT_CAPACITY = 8 * MP_KIB }; // memory.stat, the longest of these files, has under 3 KiB.
// Version 1 shows the lack of a limit as a number near 2^63, and version 2 as "max".
#define NO_LIMIT ((size_t)1 << 62)

// The usual mount point, the file names and the keys of one version of the memory controller.
struct controller {
  const char *mount, *limit, *throttle, *usage, *events, *active_cache, *inactive_cache;
};
static const struct controller version_1 = {.mount = "/sys/fs/cgroup/memory",
                                            .limit = "/memory.limit_in_bytes",
                                            .usage = "/memory.usage_in_bytes",
                                            .events = "/memory.oom_control",
                                            .active_cache = "total_active_file ",
                                            .inactive_cache = "total_inactive_file "},
                               version_2 = {.mount = "/sys/fs/cgroup",
                                            .limit = "/memory.max",
                                            .throttle = "/memory.high",
                                            .usage = "/memory.current",
                                            .events = "/memory.events",
                                            .active_cache = "active_file ",
                                            .inactive_cache = "inactive_file "};

// Reads the start of the file `folder` + `name` into `text`. Returns false if it has no contents.
static bool read_text(const char *folder, const char *name, char *text, size_t capacity) {
  char path[PATH_MAX];
  *path = '\0';
  const long file = mp_append(path, sizeof path, "%s%s", folder, name)
                        ? MP_SYSTEM(openat, AT_FDCWD, path,
                                    O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW | O_NOCTTY)
                        : -1;
  const long size = file < 0 ? 0 : MP_SYSTEM(read, file, text, capacity - 1);
  if (file >= 0)
    MP_SYSTEM(close, file);
  text[size > 0 ? size : 0] = '\0';
  return size > 0;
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

// Updates `found` from the group in `folder`. Returns false if that has no memory controller.
static bool read_group(struct mp_memory_limit *found, const char *folder,
                       const struct controller *files) {
  char text[TEXT_CAPACITY];
  if (!read_text(folder, files->limit, text, sizeof text))
    return false;
  const size_t hard = number_after(text, "", NO_LIMIT);
  if (!found->has_oom_kills && read_text(folder, files->events, text, sizeof text)) {
    found->oom_kills = number_after(text, "oom_kill ", SIZE_MAX);
    found->has_oom_kills = found->oom_kills != SIZE_MAX;
  }
  const size_t throttle = files->throttle && read_text(folder, files->throttle, text, sizeof text)
                              ? number_after(text, "", NO_LIMIT)
                              : NO_LIMIT,
               limit = mp_max(mp_min(hard, throttle), 1);
  if (limit >= NO_LIMIT)
    return true;
  read_text(folder, files->usage, text, sizeof text);
  const size_t usage = number_after(text, "", 0);
  read_text(folder, "/memory.stat", text, sizeof text);
  const size_t used = mp_excess(usage, number_after(text, files->active_cache, 0) +
                                           number_after(text, files->inactive_cache, 0));
  if (mp_excess(limit, used) >= mp_room_under(found))
    return true;
  found->limit = limit;
  found->used = used;
  found->is_throttle = throttle < hard;
  for (found->group = 0; *folder; folder++)
    found->group = mp_hash_word(found->group, (uint8_t)*folder);
  return true;
}

// Reads the group at `path`, which ends its line, and then each of its ancestors. A path that
// begins with /.. is outside the reader's cgroup namespace, and so has no folder.
static void read_path(struct mp_memory_limit *found, const char *root, const char *path,
                      const struct controller *files) {
  const int whole = (int)(mp_text_find(path, '\n') - path);
  for (int length = whole > 1 ? whole : 0; length >= 0 && !mp_text_after(path, "/.."); length--) {
    char folder[PATH_MAX];
    *folder = '\0';
    if ((length == whole || path[length] == '/') &&
        mp_append(folder, sizeof folder, "%s%s%.*s", root, files->mount, length, path) &&
        read_group(found, folder, files))
      found->is_own_visible |= length > 0 || whole <= 1;
  }
}

// Each line is ID:CONTROLLERS:PATH. Version 2 names no controllers.
struct mp_memory_limit mp_memory_limit_of(const char *root, const char *membership) {
  struct mp_memory_limit found = {0};
  for (const char *line = membership; *line; line = next_line(line)) {
    const char *const names = mp_text_find(line, ':'), *path;
    if ((path = mp_text_after(names, ":memory:")))
      read_path(&found, root, path, &version_1);
    else if ((path = mp_text_after(names, "::")))
      read_path(&found, root, path, &version_2);
  }
  return found;
}

struct mp_memory_limit mp_own_memory_limit(const char *root) {
  char membership[MP_MEMBERSHIP_CAPACITY];
  read_text(root, "/proc/self/cgroup", membership, sizeof membership);
  return mp_memory_limit_of(root, membership);
}

size_t mp_available_memory(const char *root) {
  char text[TEXT_CAPACITY];
  const size_t unknown = SIZE_MAX / MP_KIB;
  read_text(root, "/proc/meminfo", text, sizeof text);
  const size_t available = number_after(text, "MemAvailable:", unknown);
  return available < unknown ? available * MP_KIB : SIZE_MAX;
}
