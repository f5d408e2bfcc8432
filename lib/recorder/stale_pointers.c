#include "recorder/stale_pointers.h"

#include "base/bytes.h"
#include "os/mapping.h"
#include "os/process.h"
#include "os/system_call.h"

#include <signal.h>

// Only blocks that are live at a scan can hide a leak. So a stack's blocks are cleared until it has
// allocated LIVE_FACTOR times what it has live, plus an allowance that costs about a millisecond.
enum { ALLOWED_BLOCKS = 256, ALLOWED_BYTES = 8 << 20, LIVE_FACTOR = 4 };
enum { PAGES_PER_QUERY = 512 }; // The answers, a byte each, lie on the program's stack.

bool mp_clears_stale;
static bool may_ask_kernel;

// systemd's usual seccomp filter for services kills a process that calls mincore(), and an
// inherited filter cannot be read. systemd gives each service an INVOCATION_ID.
void mp_stale_pointers_start(void) {
  may_ask_kernel = !mp_process_variable("INVOCATION_ID") || !mp_process_status("Seccomp");
  mp_clears_stale = true;
}

// Whether the word repeats a pattern of up to 4 bytes. That is hardly ever a pointer, and a program
// may look for it later, as when it has painted a stack to measure how much of that gets used.
static bool is_fill_pattern(uint64_t word) { return (uint32_t)word == word >> 32; }

// Whether all bytes of a range are equal. `size` is at least a word.
static bool is_uniform(const char *start, size_t size) {
  typedef uint64_t word __attribute__((aligned(1), may_alias));
  const uint64_t pattern = (uint8_t)*start * (UINT64_MAX / UINT8_MAX);
  for (size_t offset = 0; offset + sizeof pattern < size; offset += sizeof pattern)
    if (*(const word *)(start + offset) != pattern)
      return false;
  return *(const word *)(start + size - sizeof pattern) == pattern;
}

// Whether the word can be written. The test overwrites it, with the thread's signal mask.
static bool is_writable(uint64_t *word) {
  return !MP_SYSTEM(rt_sigprocmask, SIG_SETMASK, NULL, mp_untagged((uintptr_t)word), sizeof *word);
}

// Zeroes the words of one resident page that are no fill pattern. The page may be protected, as
// when a program has freed a coroutine's stack together with its guard page.
static void clear_in_page(uint64_t *word, const uint64_t *end) {
  if (word >= end || !mp_is_readable((uintptr_t)word))
    return;
  while (word < end && is_fill_pattern(*word))
    word++;
  if (word == end || !is_writable(word))
    return;
  for (*word = 0; word < end; word++)
    *word = is_fill_pattern(*word) ? *word : 0;
}

MP_NOINLINE void mp_clear_resident(char *start, size_t size) {
  uint8_t is_resident[PAGES_PER_QUERY] = {0};
  const uintptr_t low = mp_round_up((uintptr_t)start, sizeof(uint64_t)),
                  high = mp_round_down((uintptr_t)start + size, sizeof(uint64_t));
  size_t index = 0;
  for (uintptr_t page = mp_round_down(low, MP_PAGE_SIZE); may_ask_kernel && page < high;
       page += MP_PAGE_SIZE, index = (index + 1) % PAGES_PER_QUERY) {
    if (!index && MP_SYSTEM(mincore, mp_untagged(page),
                            mp_min(high - page, PAGES_PER_QUERY * MP_PAGE_SIZE), is_resident))
      return;
    if (is_resident[index] & 1)
      clear_in_page((uint64_t *)mp_max(page, low), (uint64_t *)mp_min(page + MP_PAGE_SIZE, high));
  }
}

// A tally misses the frees of other threads. That shows once it has more live than the whole heap.
static bool is_worth_clearing(struct mp_thread *self, uint64_t key, size_t size) {
  const struct mp_tally *tally = mp_tally_for(&self->shards, &self->maker, key);
  if (!tally)
    return false;
  const bool is_plausible =
      tally->live_bytes > 0 && tally->live_blocks > 0 &&
      (uint64_t)tally->live_bytes <= 2 * ((uint64_t)MP_LOAD(self->peak_tracker->peak) + size);
  const uint64_t factor = is_plausible ? LIVE_FACTOR : 0;
  return tally->alloc_count <= ALLOWED_BLOCKS + factor * (uint64_t)tally->live_blocks &&
         tally->total_size <= ALLOWED_BYTES + factor * (uint64_t)tally->live_bytes;
}

// Reading an untouched page maps the kernel's shared zero page, which is not resident memory.
void mp_clear_stale(struct mp_thread *self, uint64_t key, char *start, size_t size) {
  if (size >= MP_SMALLEST_PAGE_SIZE) {
    if (is_worth_clearing(self, key, size))
      mp_clear_resident(start, size);
  } else if (size >= sizeof(uintptr_t) && !is_uniform(start, size)) {
    mp_fill(start, 0, size);
  }
}
