// Whatever is read can be written, and what is written can be read.

#include "profile/reader.h"
#include "analysis/series/joint_timeline.h"
#include "profile/latest.h"
#include "profile/writer.h"

#include <stdlib.h>

static bool read_all(struct profile *profile, struct byte_range bytes, GError **error) {
  g_autoptr(GHashTable) latest = latest_profiles_new();
  g_autoptr(GArray) list = g_array_new(FALSE, FALSE, sizeof(struct raw_parts));
  bool is_read = raw_parts_find_all(bytes, list, error);
  const struct raw_parts *parts = (const struct raw_parts *)list->data;
  for (size_t index = 0; index < list->len; index++)
    latest_profiles_add(latest, &parts[index], 0);
  for (size_t index = 0; is_read && index < list->len; index++)
    is_read = !latest_profiles_take(latest, &parts[index], 0) ||
              profile_read_one(profile, &parts[index], error);
  return is_read;
}

// Implements chunk_maker, with the namer's first step.
static GByteArray *list_frames(const void *unused, const struct mp_profile_source *source) {
  g_autoptr(owned_profile) frames = profile_new();
  (void)unused;
  g_free(source_list_frames(source, frames));
  return g_byte_array_new();
}

static void check_round_trip(const struct profile *profile) {
  char *bytes;
  size_t size;
  FILE *stream = open_memstream(&bytes, &size);
  bool written = profile_write(stream, profile, &(struct chunk_maker){list_frames, NULL}, NULL);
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
  const bool is_read = read_all(profile, (struct byte_range){data, size}, &error);
  if (is_read && joint_timeline_of(profile, &joint))
    g_array_unref(joint.points);
  if (is_read)
    check_round_trip(profile);
  else if (!error)
    abort();
  profile_free(profile);
  return 0;
}
