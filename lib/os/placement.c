#include "os/placement.h"

#include "base/bytes.h"
#include "base/print.h"
#include "os/clock.h"
#include "os/system_call.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <sys/stat.h>

// Other processes may take a name first. This many tries bound the loop, and are never needed.
enum { RACES_LOST_LIMIT = 10000 };

bool mp_placement_format(const struct mp_placement *self, char *name, unsigned image,
                         const char *mark) {
  name[0] = '\0';
  return mp_append(name, PATH_MAX, "%s.%d", self->prefix, self->process_id) &&
         (!image || mp_append(name, PATH_MAX, ".%u", image)) &&
         mp_append(name, PATH_MAX, "%s%s", mark, self->suffix);
}

static bool name_file(const struct mp_placement *self, char *name, unsigned image) {
  return mp_placement_format(self, name, image, "");
}

bool mp_placement_name(struct mp_placement *self) { return name_file(self, self->path, 0); }

static struct mp_file_stamp stamp_of(const struct mp_placement *self, const char *path) {
  struct stat status = {.st_ino = 0};
  if (MP_SYSTEM(newfstatat, self->folder, path, &status, AT_SYMLINK_NOFOLLOW))
    return (struct mp_file_stamp){0, 0, 0};
  return (struct mp_file_stamp){status.st_ino, (uint64_t)status.st_size,
                                (uint64_t)status.st_mtim.tv_sec << 30 ^
                                    (uint64_t)status.st_mtim.tv_nsec};
}

bool mp_placement_is_last_file(const struct mp_placement *self, const char *path) {
  if (!self->last_file.modified)
    return false;
  const struct mp_file_stamp stamp = stamp_of(self, path);
  return mp_bytes_equal(&stamp, &self->last_file, sizeof stamp);
}

static bool exists(const struct mp_placement *self, const char *path) {
  struct stat status;
  return !MP_SYSTEM(newfstatat, self->folder, path, &status, AT_SYMLINK_NOFOLLOW);
}

static bool is_image_taken(struct mp_placement *self, unsigned image) {
  return name_file(self, self->aside_path, image) && exists(self, self->aside_path);
}

// Finds a free N for PREFIX.PID.N right after a taken one, by exponential and then binary search.
static unsigned free_image(struct mp_placement *self) {
  unsigned taken = 0, free = 1;
  for (; free < MP_IMAGE_LIMIT && is_image_taken(self, free); free *= 2)
    taken = free;
  while (free - taken > 1) {
    unsigned middle = taken + (free - taken) / 2;
    *(is_image_taken(self, middle) ? &taken : &free) = middle;
  }
  return free;
}

static int move(const struct mp_placement *self, const char *from, const char *to, unsigned flags) {
  return (int)-MP_SYSTEM(renameat2, self->folder, from, self->folder, to, flags);
}

// Some file systems lack RENAME_NOREPLACE. There, a check before the rename has to do.
static int move_to_free_name(const struct mp_placement *self, const char *from, const char *to) {
  int error = move(self, from, to, RENAME_NOREPLACE);
  return error != EINVAL ? error : exists(self, to) ? EEXIST : move(self, from, to, 0);
}

static int move_aside(struct mp_placement *self, const char *path) {
  int error = EEXIST;
  for (int races = 0; error == EEXIST && races < RACES_LOST_LIMIT; races++)
    error = name_file(self, self->aside_path, free_image(self))
                ? move_to_free_name(self, path, self->aside_path)
                : ENAMETOOLONG;
  return error;
}

// Deletes this process's previous profile if another process with the same id has renamed it.
static void remove_last_file(struct mp_placement *self) {
  for (unsigned image = self->last_file.modified ? free_image(self) - 1 : 0; image; image--)
    if (name_file(self, self->aside_path, image) &&
        mp_placement_is_last_file(self, self->aside_path)) {
      MP_SYSTEM(unlinkat, self->folder, self->aside_path, 0);
      return;
    }
}

// Renames `other_path` to `path`. An existing file is exchanged atomically and examined afterwards,
// so that a file which another process puts there meanwhile is never overwritten.
static int swap_in(struct mp_placement *self) {
  int error = ENOENT;
  for (int races = 0; error == ENOENT && races < RACES_LOST_LIMIT; races++) {
    if ((error = move_to_free_name(self, self->other_path, self->path)) != EEXIST)
      return error ?: (remove_last_file(self), 0);
    error = move(self, self->other_path, self->path, RENAME_EXCHANGE);
  }
  if (error == EINVAL) {
    if (!mp_placement_is_last_file(self, self->path))
      move_aside(self, self->path), remove_last_file(self);
    return move(self, self->other_path, self->path, 0);
  }
  if (!error && mp_placement_is_last_file(self, self->other_path))
    MP_SYSTEM(unlinkat, self->folder, self->other_path, 0);
  else if (!error)
    move_aside(self, self->other_path), remove_last_file(self);
  return error;
}

static void name_in_folder(struct mp_placement *self, const char *name) {
  self->other_path[0] = '\0';
  mp_append(self->other_path, PATH_MAX, "%.*s%s", (int)(mp_path_base_name(self->path) - self->path),
            self->path, name);
}

// Hidden, so that a wildcard for profiles never matches it. Containers may share process ids.
static void name_temporary_file(struct mp_placement *self) {
  name_in_folder(self, ".memprof");
  mp_append(self->other_path, PATH_MAX, "-%d-%lx", self->process_id,
            mp_hash_word(mp_clock_date(), (uintptr_t)self));
}

// Returns the status of the file that the next profile will replace. The mode is 0 if there is
// none.
static struct stat status_of_last_file(const struct mp_placement *self) {
  struct stat status = {.st_mode = 0};
  if (mp_placement_is_last_file(self, self->path))
    MP_SYSTEM(newfstatat, self->folder, self->path, &status, AT_SYMLINK_NOFOLLOW);
  return status;
}

// Opens a new file that has the mode and group of the one it will replace, since the user may have
// changed those.
static long create(const struct mp_placement *self, const char *path, int flags) {
  const struct stat last = status_of_last_file(self);
  struct stat made = {.st_mode = 0};
  mode_t mode = last.st_mode ? last.st_mode & 0777 : 0666;
  const long file = MP_SYSTEM(openat, self->folder, path, flags | O_WRONLY | O_CLOEXEC, mode);
  if (file < 0 || !last.st_mode || MP_SYSTEM(newfstatat, file, "", &made, AT_EMPTY_PATH))
    return file;
  if (made.st_gid != last.st_gid && MP_SYSTEM(fchown, file, -1, last.st_gid))
    mode &= ~(mode_t)S_IRWXG;
  if ((made.st_mode & 0777) != mode)
    MP_SYSTEM(fchmod, file, mode);
  return file;
}

// A file with no name leaves nothing behind if the process is killed while writing it. Returns
// EOPNOTSUPP if that cannot be done here.
static int write_unnamed(struct mp_placement *self, mp_producer *produce, void *context) {
  name_in_folder(self, ".");
  long file =
      mp_sandbox_allows(SYS_linkat, NULL) ? create(self, self->other_path, O_TMPFILE) : -ENOSYS;
  if (file < 0)
    return EOPNOTSUPP;
  char link[48] = "";
  mp_append(link, sizeof link, "/proc/thread-self/fd/%ld", file);
  name_temporary_file(self);
  int error = produce((int)file, context);
  if (!error &&
      MP_SYSTEM(linkat, AT_FDCWD, link, self->folder, self->other_path, AT_SYMLINK_FOLLOW))
    error = EOPNOTSUPP;
  MP_SYSTEM(close, file);
  return error;
}

int mp_placement_write_to(const struct mp_placement *self, const char *path, int flags,
                          mp_producer *produce, void *context) {
  long file = create(self, path, flags | O_NOFOLLOW);
  if (file < 0)
    return (int)-file;
  int error = produce((int)file, context), closing = (int)-MP_SYSTEM(close, file);
  return error ?: closing;
}

static int write_beside(struct mp_placement *self, mp_producer *produce, void *context) {
  int error = write_unnamed(self, produce, context);
  if (error == EOPNOTSUPP) {
    name_temporary_file(self);
    error = mp_placement_write_to(self, self->other_path, O_CREAT | O_EXCL, produce, context);
  }
  const struct mp_file_stamp stamp = stamp_of(self, self->other_path);
  if (error || (error = swap_in(self)))
    MP_SYSTEM(unlinkat, self->folder, self->other_path, 0);
  else
    self->last_file = stamp;
  return error;
}

static int write_in_place(struct mp_placement *self, mp_producer *produce, void *context) {
  int error = EEXIST;
  for (unsigned image = 0;
       error == EEXIST && image < MP_IMAGE_LIMIT && name_file(self, self->other_path, image);
       image++)
    error = mp_placement_write_to(
        self, self->other_path,
        mp_placement_is_last_file(self, self->other_path) ? O_TRUNC : O_CREAT | O_EXCL, produce,
        context);
  if (!error)
    self->last_file = stamp_of(self, self->other_path);
  return error;
}

int mp_placement_write(struct mp_placement *self, mp_producer *produce, void *context) {
  if (!mp_placement_name(self))
    return ENAMETOOLONG;
  // Probe for renameat2 with empty names. If the call is allowed, it fails with ENOENT.
  const int refusal = move(self, "", "", 0);
  const bool can_rename = refusal != ENOSYS && refusal != EPERM &&
                          mp_sandbox_allows(SYS_unlinkat, NULL) &&
                          mp_sandbox_allows(SYS_newfstatat, NULL);
  return (can_rename ? write_beside : write_in_place)(self, produce, context);
}

void mp_placement_set_aside(struct mp_placement *self) {
  if (!mp_placement_name(self) || !mp_placement_is_last_file(self, self->path) ||
      move_aside(self, self->path))
    self->aside_path[0] = '\0';
}

void mp_placement_take_back(struct mp_placement *self) {
  if (self->aside_path[0])
    move_to_free_name(self, self->aside_path, self->path);
  self->aside_path[0] = '\0';
}
