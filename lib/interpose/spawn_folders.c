#include "interpose/spawn_folders.h"

#include "base/print.h"
#include "loader/next_symbol.h"
#include "os/system_call.h"

#include <fcntl.h>
#include <limits.h>

enum { PLACES = 8 }; // Few sets of actions with a chdir exist at a time. Further ones go untracked.

static const posix_spawn_file_actions_t *owners[PLACES];
static struct change {
  int folder;
  char path[PATH_MAX]; // Relative to `folder`.
} changes[PLACES];

static struct change *find(const posix_spawn_file_actions_t *actions) {
  for (size_t place = 0; actions && place < PLACES; place++)
    if (MP_LOAD(owners[place]) == actions)
      return &changes[place];
  return NULL;
}

int mp_spawn_folder_open(const posix_spawn_file_actions_t *actions) {
  const struct change *change = find(actions);
  const long folder =
      change ? MP_SYSTEM(openat, change->folder, change->path, O_PATH | O_DIRECTORY | O_CLOEXEC)
             : -1;
  return folder < 0 ? AT_FDCWD : (int)folder;
}

// Programs test for these functions, so ours must not exist where glibc's do not.
#if __GLIBC_PREREQ(2, 29)

static void note_change(const posix_spawn_file_actions_t *actions, int folder, const char *path) {
  struct change *change = find(actions);
  bool starts_anew = !change || folder != AT_FDCWD || *path == '/';
  for (size_t place = 0; !change && place < PLACES; place++) {
    const posix_spawn_file_actions_t *none = NULL;
    change = MP_COMPARE_EXCHANGE(owners[place], none, actions) ? &changes[place] : NULL;
  }
  if (!change)
    return;
  if (starts_anew) {
    change->folder = folder;
    *change->path = '\0';
  }
  mp_append(change->path, sizeof change->path, "%s/", path);
}

MP_INTERPOSER int posix_spawn_file_actions_addchdir_np(posix_spawn_file_actions_t *actions,
                                                       const char *path) {
  const int error = MP_NEXT(posix_spawn_file_actions_addchdir_np)(actions, path);
  if (!error)
    note_change(actions, AT_FDCWD, path);
  return error;
}

MP_INTERPOSER int posix_spawn_file_actions_addfchdir_np(posix_spawn_file_actions_t *actions,
                                                        int folder) {
  const int error = MP_NEXT(posix_spawn_file_actions_addfchdir_np)(actions, folder);
  if (!error)
    note_change(actions, folder, ".");
  return error;
}

MP_INTERPOSER int posix_spawn_file_actions_destroy(posix_spawn_file_actions_t *actions) {
  const struct change *change = find(actions);
  if (change)
    MP_RELEASE(owners[change - changes], NULL);
  return MP_NEXT(posix_spawn_file_actions_destroy)(actions);
}

#endif
