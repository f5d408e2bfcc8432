#include "runtime/allocating_calls.h"

#include "ledger/reading.h"
#include "loader/loaded_objects.h"
#include "loader/modules.h"
#include "loader/next_symbol.h"
#include "unwind/calls.h"

// By function: its own address, and that of the form which -fsanitize=alloc-token calls.
static uintptr_t addresses[MEMPROF_ALLOCATION_FUNCTION_COUNT][2];

// Looks the functions up, once. A search for a name that no module has would walk all of them,
// while another thread may be unloading one. So only the module of the runtime is asked.
static void find_functions(void) {
  static const char *const symbols[][2] = {
#define SYMBOLS(constant, symbol, name)                                                            \
  [MEMPROF_CALLS_##constant] = {symbol, "__alloc_token_" symbol},
      MEMPROF_ALLOCATION_FUNCTIONS(SYMBOLS)};
  if (addresses[MEMPROF_CALLS_MALLOC][0])
    return;
  const struct link_map *runtime = mp_loaded_object_at(addresses).map;
  for (size_t function = MEMPROF_CALLS_MALLOC; runtime && function < MP_COUNT(symbols); function++)
    for (size_t form = 0; form < MP_COUNT(*symbols); form++)
      addresses[function][form] = (uintptr_t)mp_symbol_in(runtime, symbols[function][form]);
}

enum memprof_allocation_function mp_function_called_at(uint64_t frame) {
  static struct mp_arena arena;
  const uintptr_t address = mp_frame_address(frame);
  const struct mp_module *module = mp_module_of_frame(frame);
  if (!module || module != mp_module_at(address, &arena)) // It has been unloaded.
    return MEMPROF_CALLS_UNKNOWN;
  find_functions();
  const uintptr_t target = mp_call_before(address + 1).target;
  for (size_t function = 0; target && function < MP_COUNT(addresses); function++)
    if (target == addresses[function][0] || target == addresses[function][1])
      return (enum memprof_allocation_function)function;
  return MEMPROF_CALLS_UNKNOWN;
}

// Adds the frame to a hash set with linear probing. Returns false if it was there, or the set is
// crowded.
static bool is_new(uint64_t seen[2 * MP_ALLOCATING_CALL_CAPACITY], uint64_t frame) {
  enum { MOST_PROBES = 64 };
  for (size_t probe = 0; probe < MOST_PROBES; probe++) {
    uint64_t *slot = &seen[(mp_hash_word(0, frame) + probe) % (2 * MP_ALLOCATING_CALL_CAPACITY)];
    if (*slot == frame)
      return false;
    if (!*slot)
      return *slot = frame, true;
  }
  return false;
}

void mp_allocating_calls_list(struct mp_ledger *ledger) {
  const struct mp_ledger_view *view = &ledger->view;
  struct mp_ledger_header *header = view->header;
  header->allocating_calls =
      header->allocating_calls
          ?: mp_ledger_take(ledger, &(struct mp_ledger_buffer){0, 0},
                            MP_ALLOCATING_CALL_CAPACITY * sizeof(struct memprof_allocating_call),
                            sizeof(uint64_t));
  const size_t seen_size = sizeof(uint64_t) * 2 * MP_ALLOCATING_CALL_CAPACITY;
  uint64_t *seen =
      header->allocating_calls ? mp_map(seen_size, "memprof calls", MP_MAP_SPARSE) : NULL;
  if (!seen)
    return;
  struct memprof_allocating_call *rows = mp_ledger_at(view, header->allocating_calls);
  uint32_t count = 0;
  MP_STORE(header->allocating_call_count, 0);
  for (mp_ref ref = MP_ACQUIRE(header->malloc.newest_entry);
       ref && count < MP_ALLOCATING_CALL_CAPACITY;) {
    const struct mp_stack_entry *entry = mp_ledger_at(view, ref);
    const uint64_t frame = mp_stack_entry_live_bytes(view, entry, &(size_t){SIZE_MAX}) > 0
                               ? mp_stack_entry_innermost_frame(view, ref)
                               : 0;
    if (frame && is_new(seen, frame)) {
      rows[count] = (struct memprof_allocating_call){frame, mp_function_called_at(frame)};
      count += rows[count].function != MEMPROF_CALLS_UNKNOWN;
    }
    ref = entry->older;
  }
  MP_RELEASE(header->allocating_call_count, count); // Pairs with the snapshot's acquire.
  mp_unmap(seen, seen_size);
}
