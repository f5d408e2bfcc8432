// Whatever is read can be written, and what is written can be read.

#include "profile/reader.h"
#include "analysis/series/joint_timeline.h"
#include "profile/writer.h"

#include <stdlib.h>

static bool read_all(struct profile *profile, struct byte_range bytes, GError **error) {
  g_autoptr(GHashTable) census = census_new();
  return profile_prescan(census, bytes, 0, error) && profile_read(profile, census, bytes, 0, error);
}

static void check_round_trip(const struct profile *profile) {
  char *bytes;
  size_t size;
  FILE *stream = open_memstream(&bytes, &size);
  bool written = profile_write(stream, profile, NULL);
  fclose(stream);
  struct profile *again = profile_new();
  if (written && (!read_all(again, (struct byte_range){(uint8_t *)bytes, size}, NULL) ||
                  again->stacks->len > profile->stacks->len))
    abort();
  profile_free(again);
  free(bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  struct profile *profile = profile_new();
  profile->options.keeps_threads_apart = size && data[size / 2] % 2;
  g_autoptr(GError) error = NULL;
  struct joint_timeline joint;
  struct raw_parts parts;
  if (raw_parts_find((struct byte_range){data, size}, 0, &parts, NULL)) {
    struct profile *frames = profile_new();
    g_free(profile_read_frames(frames, &parts));
    profile_free(frames);
  }
  const bool is_read = read_all(profile, (struct byte_range){data, size}, &error);
  if (is_read && joint_timeline_of(profile, &joint))
    g_array_unref(joint.levels);
  if (is_read)
    check_round_trip(profile);
  else if (!error)
    abort();
  profile_free(profile);
  return 0;
}
