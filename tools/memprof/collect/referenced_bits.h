// Clears and reads the referenced bits of another process's pages, through /proc. That takes no
// privilege beyond the right to read the process's memory, causes no page fault in it, and does not
// move its pages towards reclaim as MADV_COLD would.
//
// Terms:     ledger: the memory in which a process records its figures (ledger/layout.h).
#pragma once

#include "collect/process_monitor.h"
#include "collect/shared_ledger.h"

// Returns why the bits cannot be used on this machine, for the process with this folder in /proc,
// or NULL if they can.
const char *referenced_bits_obstacle(int folder);

// The same for the tool's own process, and so for the command that it starts.
const char *own_referenced_bits_obstacle(void);

// Whether the kernel may swap the process out. It then ignores accesses to marked pages when it
// chooses what to swap, which would slow the program down.
bool can_be_swapped(int folder);

// vm.max_map_count: the most regions that a process may have.
uint64_t most_regions(void);

// A region of private, anonymous memory.
struct region_use {
  struct mp_range range;
  uint64_t resident, referenced; // Bytes.
};

// One reading of a process's bits.
struct referenced_bits {
  GArray *regions;      // Of region_use, by address.
  size_t region_count;  // Of all kinds.
  uintptr_t flush_area; // Where the process has the ledger's flush area, or 0.
  int page_map;
  size_t pages_left; // Bounds the time for referenced_bits_absent().
};

// Returns false if the process cannot be read. Either way, call referenced_bits_close().
bool referenced_bits_read(struct referenced_bits *bits, const struct process_monitor *monitor,
                          const struct shared_ledger *ledger);
void referenced_bits_close(struct referenced_bits *bits);

// Adds up the regions that make up `range`. Returns false unless they cover exactly that range.
bool referenced_bits_sum(const struct referenced_bits *bits, struct mp_range range,
                         struct region_use *sum);

// The bytes in `range` that are known to have no page: not even the shared page of zeros, which a
// read maps.
uint64_t referenced_bits_absent(struct referenced_bits *bits, struct mp_range range);

// Clears the bits after a reading. Returns false unless every later access is sure to set them.
bool referenced_bits_clear(const struct referenced_bits *bits,
                           const struct process_monitor *monitor,
                           const struct shared_ledger *ledger);
