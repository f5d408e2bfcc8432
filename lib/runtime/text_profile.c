#include "runtime/text_profile.h"

#include "base/bytes.h"
#include "base/print.h"
#include "os/files.h"
#include "os/mapping.h"
#include "os/process.h"
#include "runtime/options.h"
#include "runtime/stack_printer.h"

#define MEMORY_MAP_LIMIT (32 * MP_MIB)

// A line of /proc/self/maps is START-END, four more fields, and perhaps a name.
static void print_mapping(struct mp_sink *sink, const char *line, const char *end) {
  const char *dash = mp_text_find(line, '-'), *name = mp_text_find(dash, ' ');
  mp_print(sink, "\t0x%.*s-0x%.*s\t", (int)(dash - line), line, (int)(name - dash - 1), dash + 1);
  for (int field = 0; field < 4 && name < end; field++)
    name = mp_text_find(name + 1, ' ');
  while (name < end && *name == ' ')
    name++;
  mp_print(sink, "%.*s\n", name < end ? (int)(end - name) : 0, name);
}

static void print_memory_map(struct mp_sink *sink) {
  char *map = mp_map(MEMORY_MAP_LIMIT, "memprof memory map", 0);
  size_t size = 0;
  mp_print(sink, "==%d==Process memory map follows:\n", mp_process_id());
  if (map && !mp_file_read("/proc/self/maps", map, MEMORY_MAP_LIMIT, &size))
    for (const char *line = map, *end; *(end = mp_text_find(line, '\n')); line = end + 1)
      print_mapping(sink, line, end);
  mp_print(sink, "==%d==End of process memory map.\n", mp_process_id());
  mp_unmap(map, MEMORY_MAP_LIMIT);
}

// The average, cut to two decimals, and the extremes.
static void print_spread(struct mp_sink *sink, const char *label, uint64_t total, uint64_t count,
                         uint64_t least, uint64_t most) {
  const char *between = mp_options.print_terse ? "/" : " / ";
  mp_print(sink, "%s%lu.%02lu%s%lu%s%lu%s", mp_options.print_terse ? "/" : label, total / count,
           total % count * 100 / count, between, least, between, most,
           mp_options.print_terse ? "" : "\n");
}

static void print_block(struct mp_sink *sink, const struct mp_profile_source *source, size_t index,
                        const struct mp_stack_outline *outline) {
  struct mp_mib mib;
  struct memprof_context context;
  source->figures(source->stacks, index, &mib, &context);
  bool terse = mp_options.print_terse;
  uint64_t count = mib.alloc_count;
  mp_print(sink, terse ? "MIB:%lu/%lu" : "Memory allocation stack id = %lu\n\talloc_count %lu",
           outline->id, count);
  print_spread(sink, ", size (ave/min/max) ", mib.total_size, count, mib.min_size, mib.max_size);
  print_spread(sink, "\taccess_count (ave/min/max): ", mib.total_access_count, count,
               mib.min_access_count, mib.max_access_count);
  print_spread(sink, "\tlifetime (ave/min/max): ", mib.total_lifetime, count, mib.min_lifetime,
               mib.max_lifetime);
  mp_print(sink,
           terse ? "/%lu/%lu/%lu/%lu\n"
                 : "\tnum migrated: %lu, num lifetime overlaps: %lu, num same alloc cpu: %lu, "
                   "num same dealloc_cpu: %lu\n",
           mib.num_migrated_cpu, mib.num_lifetime_overlaps, mib.num_same_alloc_cpu,
           mib.num_same_dealloc_cpu);
  if (terse)
    return;
  mp_print(sink, "AccessCountHistogram[%zu]: ", outline->bucket_count);
  for (size_t bucket = 0; bucket < outline->bucket_count; bucket++)
    mp_print(sink, "%lu ", source->bucket(source->stacks, index, bucket));
  mp_print(sink, "\n");
}

void mp_text_profile_write(struct mp_sink *sink, const struct mp_profile_source *source) {
  struct mp_stack_outline outline;
  if (mp_options.print_module_map)
    print_memory_map(sink);
  if (!mp_options.print_terse)
    mp_print(sink, "Recorded MIBs (incl. live on exit):\n");
  for (size_t index = 0; index < source->stack_count; index++)
    if (source->outline(source->stacks, index, &outline))
      print_block(sink, source, index, &outline);

  struct mp_symbolizer *symbolizer = mp_symbolizer_start();
  for (size_t index = 0; index < source->stack_count; index++) {
    if (!source->outline(source->stacks, index, &outline))
      continue;
    mp_print(sink, "Stack for id %lu:\n", outline.id);
    mp_print_frames(sink, symbolizer, source->frames(source->stacks, index, outline.depth),
                    outline.depth);
  }
  mp_symbolizer_stop(symbolizer);
}
