#include "runtime/statistics.h"

#include "base/print.h"
#include "ledger/reading.h"
#include "recorder/thread.h"
#include "runtime/start.h"

#include <unistd.h>

struct amount {
  uint64_t bytes, calls;
};

static void print_totals(struct mp_sink *sink, struct amount allocated, struct amount regrown,
                         struct amount freed) {
  struct mp_heap_usage usage = {0};
  if (mp_program.measure_heap)
    mp_program.measure_heap(&usage);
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
  const struct mp_ledger *ledger = mp_current_ledger();
  struct mp_tally sum;
  size_t steps = SIZE_MAX;
  unsigned stacks = 0;
  mp_tally_clear(&sum, MP_COUNTS_SPLIT);
  for (mp_ref ref = ledger ? MP_ACQUIRE(ledger->view.header->malloc.newest_entry) : 0; ref;) {
    const struct mp_stack_entry *entry = mp_ledger_at(&ledger->view, ref);
    mp_stack_entry_add_up(&ledger->view, entry, 0, 0, &sum, &steps);
    stacks += !entry->first_number;
    ref = entry->older;
  }
  const struct amount allocated = {sum.total_size, sum.alloc_count},
                      regrown = {(uint64_t)sum.regrown_bytes, (uint64_t)sum.regrown_blocks},
                      freed = {sum.total_size - (uint64_t)sum.live_bytes,
                               sum.alloc_count - (uint64_t)sum.live_blocks};
  if (at_exit)
    mp_print(sink, "MemProfiler exit stats:\n");
  print_totals(sink, allocated, regrown, freed);
  mp_print(sink, "Stats: StackDepot: %u ids\n", stacks);
}

void mp_statistics_print_on_stderr(bool at_exit) {
  char buffer[256];
  struct mp_sink sink = mp_sink_for_descriptor(STDERR_FILENO, buffer, sizeof buffer);
  mp_statistics_print(&sink, at_exit);
  mp_sink_flush(&sink);
}
