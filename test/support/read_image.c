// read_image [-b BINARY] CORE [ADDRESS...]: opens a process image and prints it.
//
//   process PROCESSOR PID signal N COMMAND
//   truncated, lacks-notes                    if so
//   region START-END PERMISSIONS PATH
//   module BUILD_ID found|absent PATH         and "problem TEXT" if there is one
//   thread ID sp ADDRESS pointer ADDRESS registers N...
//   missing START-END
//   used BYTES
//   at ADDRESS TEXT|zeros|unreadable          for each ADDRESS, the string that is there

#include "image/core.h"

#include <err.h>
#include <stdio.h>
#include <string.h>

static void add_size(void *sum, struct mp_range pages) { *(uint64_t *)sum += pages.size; }

static void print_memory(const struct stored_image *stored, char **addresses) {
  uint64_t used = 0;
  FOR_EACH_REGION(region, &stored->image) {
    printf("region %#lx-%#lx %c%c%c %s\n", region->range.start, mp_range_end(region->range),
           region->is_writable ? 'w' : '-', region->is_executable ? 'x' : '-',
           region->is_shared ? 's' : 'p', region->path);
    stored_image_for_each_used(stored, region->range, add_size, &used);
  }
  for (size_t index = 0; index < stored->missing->len; index++) {
    const struct mp_range range = g_array_index(stored->missing, struct mp_range, index);
    printf("missing %#lx-%#lx\n", range.start, mp_range_end(range));
  }
  printf("used %lu\n", used);
  for (; *addresses; addresses++) {
    char text[32] = "";
    const bool is_read =
        image_read(&stored->image, strtoull(*addresses, NULL, 0), text, sizeof text - 1);
    printf("at %s %s\n", *addresses, !is_read ? "unreadable" : *text ? text : "zeros");
  }
}

static void print_core(const struct core_image *core) {
  const struct core_notes *notes = &core->notes;
  printf("process %s %d signal %d %s\n%s%s", notes->processor, notes->pid, notes->signal,
         core->command, core->is_truncated ? "truncated\n" : "",
         core->lacks_notes ? "lacks-notes\n" : "");
  const struct core_module *details = (const struct core_module *)core->modules->data;
  FOR_EACH_MODULE(module, &core->stored.image) {
    uint64_t bias;
    printf("%s %s %s %s\n", module == core->stored.image.program ? "program" : "module",
           details->build_id, stored_image_binary(&core->stored, module, &bias) ? "found" : "absent",
           module->path);
    if (details->problem)
      printf("problem %s\n", details->problem);
    details++;
  }
  for (size_t index = 0; index < notes->threads->len; index++) {
    const struct core_thread *thread = &g_array_index(notes->threads, struct core_thread, index);
    printf("thread %d sp %#lx pointer %#lx registers", thread->id, thread->sp,
           thread->thread_pointer);
    for (size_t word = 0; word < thread->register_count; word++)
      printf(" %#lx", g_array_index(notes->registers, uint64_t, thread->first_register + word));
    printf("\n");
  }
}

int main(int count, char **arguments) {
  char *binaries[2] = {NULL};
  if (count > 3 && !strcmp(arguments[1], "-b")) {
    binaries[0] = arguments[2];
    arguments += 2;
  }
  if (count < 2)
    errx(2, "usage: read_image [-b BINARY] CORE [ADDRESS...]");
  g_autoptr(GError) error = NULL;
  struct core_image core;
  if (!core_image_open(&core, arguments[1], &(struct search_places){.binaries = binaries}, &error))
    errx(1, "%s", error->message);
  print_core(&core);
  print_memory(&core.stored, arguments + 2);
  core_image_close(&core);
  return 0;
}
