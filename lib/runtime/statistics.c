#include "runtime/statistics.h"

#include "base/print.h"
#include "ledger/reading.h"
#include "recorder/thread.h"
#include "runtime/start.h"

static void print_totals(struct mp_sink *sink, const struct mp_tally *sum) {
  const uint64_t freed_mb = (sum->total_size - (uint64_t)sum->live_bytes) / MP_MIB,
                 frees = sum->alloc_count - (uint64_t)sum->live_blocks;
  struct mp_heap_usage usage = {0};
  if (mp_program.measure_heap)
    mp_program.measure_heap(&usage);
  mp_print(sink, "Stats: %luM malloced (%luM for overhead) by %lu calls\n",
           sum->total_size / MP_MIB, mp_excess(usage.held, (size_t)sum->live_bytes) / MP_MIB,
           sum->alloc_count);
  mp_print(sink, "Stats: %luM realloced by %lu calls\n", (uint64_t)sum->regrown_bytes / MP_MIB,
           (uint64_t)sum->regrown_blocks);
  mp_print(sink, "Stats: %luM freed by %lu calls\n", freed_mb, frees);
  // There is no quarantine, so whatever is freed is really freed.
  mp_print(sink, "Stats: %luM really freed by %lu calls\n", freed_mb, frees);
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
  if (at_exit)
    mp_print(sink, "MemProfiler exit stats:\n");
  print_totals(sink, &sum);
  mp_print(sink, "Stats: StackDepot: %u ids\n", stacks);
}

void mp_statistics_print_on_stderr(bool at_exit) {
  MP_STDERR_SINK(sink);
  mp_statistics_print(&sink, at_exit);
  mp_sink_flush(&sink);
}
