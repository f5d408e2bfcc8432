// A frame's name is never empty, is one line, and stands in the map.

#include "symbolize/perf_map.h"

#include "profile/generated_code.h"
#include "symbolize/generated_names.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

// GLib never frees the old copies of its table of interned strings, which these names enlarge.
const char *__lsan_default_options(void) { return "detect_leaks=0"; }

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  struct perf_map map = {true, memfd_create("map", 0)};
  if (write(map.descriptor, data, size) != (ssize_t)size)
    abort();
  const struct generated_frame all[] = {{0, NULL}, {1, NULL}, {0xff, NULL}, {UINT64_MAX, NULL}};
  g_autoptr(GArray) frames = g_array_new(FALSE, FALSE, sizeof *all);
  g_array_append_vals(frames, all, G_N_ELEMENTS(all));
  perf_map_name_frames(&map, size % 2, frames);
  perf_map_close(&map);
  FOR_EACH_IN(frames, generated_frame, frame) {
    struct call call = {0};
    if (!frame->name)
      continue;
    describe_generated_call(&call, frame->name);
    if (!*call.name || strchr(frame->name, '\n') ||
        !memmem(data, size, frame->name, strlen(frame->name)))
      abort();
  }
  return 0;
}
