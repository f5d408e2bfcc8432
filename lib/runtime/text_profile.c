#include "runtime/text_profile.h"

#include "base/print.h"
#include "os/mapping.h"
#include "os/process.h"
#include "resident/memory_map.h"
#include "runtime/options.h"
#include "runtime/stack_printer.h"

#include <fcntl.h>

static void print_memory_map(struct mp_sink *sink) {
  struct mp_regions *regions = mp_map(sizeof *regions, "memprof memory map", 0);
  struct mp_region region;
  mp_print(sink, "==%d==Process memory map follows:\n", mp_process_id());
  if (regions) {
    regions->is_brief = true;
    mp_regions_open(regions, AT_FDCWD, "/proc/self/");
    for (const char *name; (name = mp_regions_next_brief(regions, &region));)
      mp_print(sink, "\t0x%08lx-0x%08lx\t%s\n", region.range.start, mp_range_end(region.range),
               name);
    mp_regions_close(regions);
  }
  mp_print(sink, "==%d==End of process memory map.\n", mp_process_id());
  mp_unmap(regions, sizeof *regions);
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
