#include "runtime/statistics.h"

#include "common/print.h"
#include "recorder/recorder.h"

#include <unistd.h>

struct tally {
  uint64_t bytes, calls;
};

static void print_totals(struct mp_sink *sink, struct tally allocated, struct tally regrown,
                         struct tally freed) {
  struct mp_store_usage usage;
  mp_store_measure(&usage);
  for (struct mp_thread *thread = mp_threads_newest(); thread; thread = thread->older)
    mp_store_cache_add_usage(&thread->store, &usage);
  mp_print(
      sink, "Stats: %luM malloced (%luM for overhead) by %lu calls\n", allocated.bytes / MP_MIB,
      (usage.held - mp_min(usage.held, allocated.bytes - freed.bytes)) / MP_MIB, allocated.calls);
  mp_print(sink, "Stats: %luM realloced by %lu calls\n", regrown.bytes / MP_MIB, regrown.calls);
  mp_print(sink, "Stats: %luM freed by %lu calls\n", freed.bytes / MP_MIB, freed.calls);
  // There is no quarantine, so whatever is freed is really freed.
  mp_print(sink, "Stats: %luM really freed by %lu calls\n", freed.bytes / MP_MIB, freed.calls);
  mp_print(sink, "Stats: %zuM (%zuM-%zuM) mmaped; %zu maps, %zu unmaps\n", usage.held / MP_MIB,
           (usage.held + usage.given_back) / MP_MIB, usage.given_back / MP_MIB, usage.maps,
           usage.unmaps);
  mp_print(sink, "  mallocs by size class: ");
  for (size_t size_class = 0; size_class < MP_SIZE_CLASSES; size_class++)
    if (usage.allocations[size_class])
      mp_print(sink, "%zu:%lu; ", size_class + 1, usage.allocations[size_class]);
  mp_print(sink, "\nStats: malloc large: %lu\n", usage.large_allocations);
}

void mp_statistics_print(struct mp_sink *sink, bool at_exit) {
  struct tally allocated = {0, 0}, regrown = {0, 0}, freed = {0, 0};
  const struct mp_stack *newest = MP_ACQUIRE(mp_depot.newest);
  for (const struct mp_stack *stack = newest; stack; stack = stack->older) {
    for (const struct mp_site *site = mp_first_site(stack); site; site = site->next) {
      freed.bytes += site->freed.total_size;
      freed.calls += site->freed.alloc_count;
      allocated.bytes += site->freed.total_size + (uint64_t)site->live_bytes;
      allocated.calls += site->freed.alloc_count + (uint64_t)site->live_blocks;
      regrown.bytes += site->regrown_bytes;
      regrown.calls += site->regrown_blocks;
    }
  }
  if (at_exit)
    mp_print(sink, "MemProfiler exit stats:\n");
  print_totals(sink, allocated, regrown, freed);
  mp_print(sink, "Stats: StackDepot: %u ids\n", newest ? newest->id : 0);
}

void mp_statistics_print_on_stderr(bool at_exit) {
  char buffer[256];
  struct mp_sink sink = mp_sink_for_descriptor(STDERR_FILENO, buffer, sizeof buffer);
  mp_statistics_print(&sink, at_exit);
  mp_sink_flush(&sink);
}
