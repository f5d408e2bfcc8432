#include "unwind/stack_probe.h"

#include "os/mapping.h"
#include "os/process.h"

// A page further than this below the known stack is treated as another stack, which only costs
// time.
#define LARGEST_GAP (64 * MP_MIB)

// The main thread's stack ends at the arguments, and any other's at its thread pointer.
static MP_THREAD_VARIABLE bool is_main_thread_storage;
#define is_main_thread MP_THIS_THREAD(is_main_thread_storage)

void mp_stack_probes_start(void) { is_main_thread = true; }

// A guard page or a hole separates a thread's stack from whatever lies below.
static void extend_own(struct mp_stack_probe *probe, uintptr_t start) {
  if (!probe->own.start)
    probe->own = mp_words_in_page_of(is_main_thread ? (uintptr_t)mp_process_arguments()
                                                    : (uintptr_t)mp_thread_pointer());
  size_t gap = probe->own.start - start;
  if (start <= probe->floor || gap > LARGEST_GAP)
    return;
  for (uintptr_t page = start; page < probe->own.start; page += MP_PAGE_SIZE) {
    if (!mp_is_readable(page)) {
      probe->floor = page;
      return;
    }
  }
  probe->own = (struct mp_range){start, probe->own.size + gap};
}

struct mp_range mp_stack_probe_around(struct mp_stack_probe *probe, uintptr_t address) {
  const struct mp_range page = mp_words_in_page_of(address), none = {0, 0};
  if (address % sizeof address || address >> MP_ADDRESS_BITS)
    return none;
  extend_own(probe, page.start);
  if (mp_range_holds(probe->own, address))
    return probe->own;
  return mp_is_readable(page.start) ? page : none;
}
