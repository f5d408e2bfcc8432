#include "interpose/preload/rounding.h"

#include "blocks/address_table.h"
#include "loader/next_symbol.h"
#include "os/mapping.h"
#include "recorder/thread.h"
#include "runtime/start.h"

// Only the first blocks are checked, because the check keeps malloc off its fast path.
enum { CHECKED_BLOCKS = 256, GLIBC_ALIGNMENT = 16 };

uint16_t mp_class_sizes[MP_CLASSES_KEPT];
int32_t mp_rounding_checks_left;

// glibc's malloc_usable_size(), or NULL. Other allocators report their size classes themselves, and
// tcmalloc's function must not be called before its constructor has run.
static size_t (*usable_size)(void *block);

// Before glibc 2.34, a debugging hook can put a header of its own before each block.
static void *const *free_hook;

// As nallocx() of jemalloc and tcmalloc. mimalloc's has no flags.
static size_t (*class_size)(size_t size, int flags);

// A chunk is a multiple of two words and at least four, of which one is its header.
static size_t class_size_in_glibc(size_t size, int flags) {
  const size_t word = sizeof(size_t);
  (void)flags;
  return mp_max(mp_round_up(size + word, 2 * word), MP_SMALLEST_GLIBC_CHUNK) - word;
}

bool mp_rounding_start(const struct link_map *library, bool is_glibc) {
  class_size = mp_symbol_in(library, "nallocx") ?: mp_symbol_in(library, "mi_good_size");
  if (is_glibc)
    class_size = class_size_in_glibc;
  usable_size = is_glibc ? mp_symbol_in(library, "malloc_usable_size") : NULL;
  free_hook = is_glibc ? mp_first_symbol("__free_hook") : NULL;
  mp_rounding_checks_left = is_glibc ? CHECKED_BLOCKS : 0;
  return class_size;
}

bool mp_rounding_use(uintptr_t function) {
  class_size = (__typeof__(class_size))function;
  usable_size = NULL;
  mp_rounding_checks_left = 0;
  return class_size;
}

size_t mp_learn_class_size(size_t size) {
  const size_t stepped = mp_round_up(size, MP_CLASS_STEP);
  const size_t result = mp_max(class_size ? class_size(stepped, 0) : 0, stepped);
  if (stepped / MP_CLASS_STEP < MP_CLASSES_KEPT && result <= UINT16_MAX)
    MP_STORE(mp_class_sizes[stepped / MP_CLASS_STEP], (uint16_t)result);
  return result;
}

static bool can_ask(void) { return usable_size && !(free_hook && MP_LOAD(*free_hook)); }

size_t mp_ask_usable_size(void *block) { return can_ask() ? usable_size(block) : SIZE_MAX; }

static void withdraw_rounding(void) {
  MP_STORE(mp_program.knows_rounding, false);
  struct mp_ledger *ledger = mp_current_ledger();
  if (ledger)
    __atomic_fetch_or(&ledger->view.header->resident.flags, MEMPROF_PICTURE_NO_ROUNDING,
                      __ATOMIC_RELAXED);
}

// glibc now and then hands out a larger chunk than the class's, so a few may differ.
MP_COLD void mp_rounding_check(void *block, size_t size) {
  enum { ALWAYS_TOLERATED = 4, TOLERATED_DIVISOR = 4 };
  static int32_t mismatches;
  const int32_t checked = CHECKED_BLOCKS - MP_FETCH_ADD(mp_rounding_checks_left, -1);
  if (!size || size >= (size_t)MP_CLASS_STEP * MP_CLASSES_KEPT || !can_ask())
    return;
  const size_t usable = usable_size(block);
  if (usable <= GLIBC_ALIGNMENT || (uintptr_t)block % GLIBC_ALIGNMENT)
    MP_STORE(mp_least_spacing, 0);
  if (usable != size + mp_rounding_of(size) &&
      MP_FETCH_ADD(mismatches, 1) >= ALWAYS_TOLERATED + checked / TOLERATED_DIVISOR)
    withdraw_rounding();
}

// If we missed the block's free, its header may be junk, which glibc would follow as the distance
// to the next chunk. So check that the header is plausible.
static bool is_safe_to_ask_glibc(uintptr_t start, size_t size) {
  enum { FLAGS = 7, IS_MAPPED = 2 };
  const size_t word = ((const volatile size_t *)start)[-1];
  const uintptr_t next = start - sizeof word + (word & ~(size_t)FLAGS);
  return word - size <= size / 4 + 2 * MP_PAGE_SIZE &&
         (word & IS_MAPPED || (next ^ (start - sizeof word)) < MP_SMALLEST_PAGE_SIZE ||
          mp_is_readable(next));
}

// Other allocators may lock, or crash on a block that is not theirs, so we use the size class.
size_t mp_usable_size_of(uintptr_t start, size_t size) {
  size_t usable = size + mp_rounding_of(size);
  if (!can_ask())
    return usable;
  const bool were_tags_checked = mp_check_tags(false);
  if (is_safe_to_ask_glibc(start, size))
    usable = usable_size((void *)start);
  mp_check_tags(were_tags_checked);
  return usable;
}
