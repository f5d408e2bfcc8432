#include "runtime/scan_facts.h"

#include "blocks/place.h"
#include "loader/loaded_objects.h"
#include "loader/next_symbol.h"
#include "os/interruption.h"
#include "protocol/collector.h"
#include "recorder/recorder.h"
#include "runtime/start.h"
#include "unwind/rule_cache.h"

#include <errno.h>

struct mp_scan_facts mp_scan_facts;

static struct mp_word_map regions_by_range;

// Asks glibc for the layout of threads. Returns zeros unless libc's own variables lie inside it.
static struct mp_thread_layout find_thread_layout(void) {
  const uintptr_t pointer = (uintptr_t)mp_thread_pointer();
  const uint32_t *descriptor_size = mp_libc_symbol("_thread_db_sizeof_pthread");
  void (*measure_storage)(size_t *, size_t *) = mp_first_symbol("_dl_get_tls_static_info");
  size_t size = 0, alignment; // It has the descriptor only if that is above.
  if (measure_storage)
    measure_storage(&size, &alignment);
  struct mp_thread_layout layout = {
      .first_thread = pointer,
      .descriptor_size = descriptor_size ? *descriptor_size : MP_USUAL_DESCRIPTOR_SIZE,
      .mark_offset = mp_thread_mark_offset(mp_own_words(), pointer),
      .transit_offset = (ptrdiff_t)((uintptr_t)&mp_thread_transit - pointer),
      .fiber_exit = mp_fiber_exit,
      .list = mp_thread_list_find()};
  layout.above = MP_DESCRIPTOR_IS_ABOVE ? layout.descriptor_size : size;
  layout.below = MP_DESCRIPTOR_IS_ABOVE ? mp_excess(size, layout.above) : layout.descriptor_size;
  const struct mp_range storage = {pointer - layout.below, layout.below + layout.above};
  return mp_range_holds(storage, (uintptr_t)&errno) ? layout : (struct mp_thread_layout){0};
}

void mp_scan_facts_start(void) {
  // Emits the mp_scan_note. It is inside a function because only there can it have operands.
  __asm__(".pushsection .note.memprof, \"a\", %%note\n"
          ".balign 4\n"
          ".long %c0, 8, %c1\n"
          ".asciz \"" MP_SCAN_NOTE_NAME "\"\n"
          ".long %c2\n"
          ".long mp_scan_facts - .\n"
          ".popsection"
          :
          : "i"(sizeof MP_SCAN_NOTE_NAME), "i"(MP_SCAN_NOTE_TYPE), "i"(MP_GREETING_VERSION));
  mp_scan_facts.store = mp_store_place();
  mp_scan_facts.layout = find_thread_layout();
  mp_scan_facts.libc = mp_loaded_libc().extent;
  mp_scan_facts.allocator = mp_program.allocator;
  mp_scan_facts.finishing_code = (uintptr_t)mp_finishing_code;
}

void mp_scan_facts_use(const struct mp_ledger *ledger) {
  mp_scan_facts.first_key = ledger->first_key;
  mp_scan_facts.ledger_view = (uintptr_t)&ledger->view;
}

void mp_root_region_change(struct mp_arena *arena, struct mp_range range, int change) {
  const uint64_t key = mp_hash_word(mp_hash_word(0, range.start), range.size);
  const uint64_t *place = mp_word_map_find(&regions_by_range, key);
  struct mp_root_region *made = place ? NULL : mp_arena_take(arena, sizeof *made, sizeof *place);
  if (made) {
    *made = (struct mp_root_region){range, 0, MP_LOAD(mp_scan_facts.newest_root_region)};
    while (!MP_COMPARE_EXCHANGE(mp_scan_facts.newest_root_region, made->older, made)) {
    }
    place = mp_word_map_add(&regions_by_range, key, (uintptr_t)made, arena);
  }
  if (place)
    MP_FETCH_ADD(((struct mp_root_region *)*place)->count, change);
}
