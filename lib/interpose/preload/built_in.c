#include "interpose/preload/built_in.h"

#include "interpose/detour/detours.h"
#include "interpose/detour/jemalloc_hooks.h"
#include "interpose/mapping_functions.h"
#include "interpose/preload/rounding.h"
#include "interpose/preload/tracking.h"
#include "loader/loaded_objects.h"
#include "loader/next_symbol.h"
#include "loader/rebinding.h"
#include "recorder/pins.h"
#include "runtime/leak_scan.h"
#include "runtime/missed_calls.h"
#include "runtime/process_info.h"
#include "runtime/start.h"

typedef int starting(size_t, size_t, size_t, size_t, size_t, size_t, size_t);
static starting start_main;
static struct mp_rebinding start = {.name = "__libc_start_main", .replacement = start_main};

// jemalloc reads its options from the environment, which libc has set up by now.
MP_UNRECORDED static int start_main(size_t a, size_t b, size_t c, size_t d, size_t e, size_t f,
                                    size_t g) {
  mp_jemalloc_hooks_install();
  return ((starting *)start.original)(a, b, c, d, e, f, g);
}

// A program's calls for the usable size of a block may be inlined, so we assume that it makes them.
void mp_built_in_start(void) {
  if (!mp_detour_plan.is_built_in || !mp_current_ledger())
    return;
  mp_program.allocator_name = mp_detour_plan.allocator;
  if (mp_detour_plan.area_count || mp_detour_plan.control) {
    mp_largest_cleared = 0;
    mp_pins_start(false);
    mp_program.knows_rounding = mp_rounding_use(mp_detour_plan.class_size);
    mp_is_allocator_code = mp_is_built_in_code;
    mp_sees_every_release = true;
    mp_note_use_of_slack();
  }
  mp_describe_process(mp_current_ledger());
  if (mp_detours_map_slots() || !mp_detours_write_jumps())
    mp_note_missed_calls();
  if (mp_detour_plan.control) {
    start.library = mp_loaded_object_at(mp_next_symbol(start.name)).map;
    mp_rebind(&start, 1, NULL);
  }
}
