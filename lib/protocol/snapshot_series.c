#include "protocol/snapshot_series.h"

#include "base/print.h"
#include "os/system_call.h"

#include <errno.h>
#include <fcntl.h>

static bool name_snapshot(struct mp_placement *self, unsigned image, unsigned number) {
  char mark[32] = "";
  mp_append(mark, sizeof mark, MP_SNAPSHOT_MARK "%06u", number);
  return mp_placement_format(self, self->aside_path, image, mark);
}

// Makes a hard link to the profile, or writes it again on a file system without links.
static int add_snapshot(struct mp_placement *self, mp_producer *produce, void *context) {
  const int error =
      mp_placement_is_last_file(self, self->path)
          ? (int)-MP_SYSTEM(linkat, self->folder, self->path, self->folder, self->aside_path, 0)
          : ENOENT;
  if (!error || error == EEXIST)
    return error;
  const int failure =
      mp_placement_write_to(self, self->aside_path, O_CREAT | O_EXCL, produce, context);
  if (failure && failure != EEXIST)
    MP_SYSTEM(unlinkat, self->folder, self->aside_path, 0);
  return failure;
}

// Exponential thinning: a snapshot whose number has N trailing zero bits is deleted WINDOW << N
// snapshots later.
static void thin(struct mp_placement *self, struct mp_series series) {
  enum { WINDOW = 32 };
  for (unsigned level = 0; ((uint64_t)WINDOW << level) + 1 < series.count; level++) {
    const unsigned number = series.count - ((unsigned)WINDOW << level);
    if ((unsigned)__builtin_ctz(number) == level && name_snapshot(self, series.image, number))
      MP_SYSTEM(unlinkat, self->folder, self->aside_path, 0);
  }
}

// Puts the name for the kept dump into `aside_path`.
static bool name_requested(struct mp_placement *self, const struct mp_series *series) {
  return mp_placement_format(self, self->aside_path, series->requested_image,
                             MP_SNAPSHOT_MARK "requested");
}

void mp_series_keep_requested(struct mp_placement *self, struct mp_series *series) {
  const struct mp_file_stamp current = self->last_file;
  if (!series->is_last_requested || !mp_placement_name(self) ||
      !mp_placement_is_last_file(self, self->path))
    return;
  self->last_file = series->requested;
  if (name_requested(self, series) && mp_placement_is_last_file(self, self->aside_path))
    MP_SYSTEM(unlinkat, self->folder, self->aside_path, 0);
  long error;
  do
    error = name_requested(self, series)
                ? MP_SYSTEM(linkat, self->folder, self->path, self->folder, self->aside_path, 0)
                : -ENAMETOOLONG;
  while (error == -EEXIST && ++series->requested_image < MP_IMAGE_LIMIT);
  // Without links, the file counts as another process's, which the next write leaves intact.
  self->last_file = series->requested = error ? (struct mp_file_stamp){0, 0, 0} : current;
  series->is_last_requested = false;
  self->aside_path[0] = '\0';
}

int mp_series_add(struct mp_placement *self, struct mp_series *series, mp_producer *produce,
                  void *context) {
  int error;
  do
    error = name_snapshot(self, series->image, series->count + 1)
                ? add_snapshot(self, produce, context)
                : ENAMETOOLONG;
  while (error == EEXIST && !series->count && ++series->image < MP_IMAGE_LIMIT);
  series->count += !error || error == EEXIST;
  if (!error)
    thin(self, *series);
  self->aside_path[0] = '\0';
  return error;
}
