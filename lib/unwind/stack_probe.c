#include "unwind/stack_probe.h"

#include "common/bytes.h"
#include "common/mapping.h"

// A page this near the window is taken to be on the same stack, if all between is readable.
#define LARGEST_GAP (64 * MP_PAGE_SIZE)

static bool all_readable(struct mp_stack_probe *probe, uintptr_t start, uintptr_t end) {
  for (uintptr_t page = start; page < end; page += MP_PAGE_SIZE) {
    uintptr_t *known = &probe->pages[(page * MP_HASH_MULTIPLIER >> 32) % MP_PROBED_PAGES];
    if (*known != page && !mp_is_readable(page))
      return false;
    *known = page;
  }
  return true;
}

bool mp_stack_probe_slow(struct mp_stack_probe *probe, uintptr_t address) {
  const size_t word_tail = sizeof(uintptr_t) - 1;
  uintptr_t start = mp_round_down(address, MP_PAGE_SIZE), end = start + MP_PAGE_SIZE;
  if (address & word_tail || !start || start >> MP_ADDRESS_BITS || !all_readable(probe, start, end))
    return false;

  uintptr_t old_start = probe->window.start, old_end = old_start + probe->window.size + word_tail;
  if (old_start && start - old_end <= LARGEST_GAP && all_readable(probe, old_end, start))
    start = old_start;
  else if (old_start - end <= LARGEST_GAP && all_readable(probe, end, old_start))
    end = old_end;
  probe->window = (struct mp_range){start, end - start - word_tail};
  return true;
}

void mp_stack_probe_forget(struct mp_stack_probe *probe) { mp_fill(probe, 0, sizeof *probe); }
