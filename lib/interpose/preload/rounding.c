#include "interpose/preload/rounding.h"

#include "blocks/address_table.h"
#include "loader/next_symbol.h"
#include "recorder/thread.h"
#include "runtime/scan_facts.h"
#include "runtime/start.h"

// Only the first blocks are checked, because the check keeps malloc off its fast path.
enum { CHECKED_BLOCKS = 256, GLIBC_ALIGNMENT = 16 };

_Static_assert((int)MP_CLASS_STEP == MP_SCAN_CLASS_STEP &&
                   (int)MP_CLASSES_KEPT == MP_SCAN_CLASS_COUNT,
               "the leak scan reads this table");
uint16_t mp_class_sizes[MP_CLASSES_KEPT];
int32_t mp_rounding_checks_left;

// glibc's malloc_usable_size(), or NULL. Other allocators report their size classes themselves, and
// tcmalloc's function must not be called before its constructor has run.
static size_t (*usable_size)(void *block);

// The same function of another allocator, or NULL.
static size_t (*other_usable_size)(void *block);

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
  other_usable_size = is_glibc ? NULL : mp_symbol_in(library, "malloc_usable_size");
  free_hook = is_glibc ? mp_first_symbol("__free_hook") : NULL;
  mp_rounding_checks_left = is_glibc ? CHECKED_BLOCKS : 0;
  mp_scan_facts.has_chunk_headers = is_glibc;
  mp_scan_facts.class_sizes = (uintptr_t)mp_class_sizes;
  return class_size;
}

bool mp_rounding_use(uintptr_t function) {
  class_size = (__typeof__(class_size))function;
  usable_size = other_usable_size = NULL;
  mp_scan_facts.has_chunk_headers = false;
  mp_scan_facts.class_sizes = (uintptr_t)mp_class_sizes;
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

// Another allocator is asked only once the program has asked it. Until then the program can know
// only the size class.
size_t mp_writable_size_of(void *block, size_t size) {
  if (usable_size)
    return can_ask() ? mp_max(usable_size(block), size) : SIZE_MAX;
  if (!mp_program.knows_rounding)
    return SIZE_MAX;
  if (MP_LOAD(mp_scan_facts.uses_slack))
    return other_usable_size ? mp_max(other_usable_size(block), size) : SIZE_MAX;
  return size + mp_rounding_of(size);
}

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
