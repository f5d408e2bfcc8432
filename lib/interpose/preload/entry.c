#include "interpose/preload/entry.h"

#include "base/bytes.h"
#include "blocks/address_table.h"
#include "interpose/allocator_libraries.h"
#include "interpose/detour/detours.h"
#include "interpose/leak_annotations.h"
#include "interpose/own_functions.h"
#include "interpose/preload/built_in.h"
#include "interpose/preload/isolation.h"
#include "interpose/preload/mismatches.h"
#include "interpose/preload/rounding.h"
#include "interpose/preload/sampling_switch.h"
#include "interpose/unseen_allocators.h"
#include "loader/loadable.h"
#include "loader/loaded_objects.h"
#include "loader/next_symbol.h"
#include "loader/rebinding.h"
#include "os/process.h"
#include "recorder/stale_pointers.h"
#include "runtime/collector_client.h"
#include "runtime/leak_scan.h"
#include "runtime/missed_calls.h"
#include "runtime/options.h"
#include "runtime/start.h"

#include <link.h>
#include <pthread.h>

extern void __memprof_init(void) __attribute__((weak));
extern const char *__memprof_default_options(void) __attribute__((weak));

// Removes this library from LD_PRELOAD. The edit is in place, since setenv() would allocate.
static void leave_preload_list(void) {
  const struct link_map *self = mp_loaded_object_at(&mp_preload_mode).map;
  char *list = (char *)mp_process_variable("LD_PRELOAD");
  if (list && self)
    mp_preload_list_without(list, list, mp_path_base_name(self->l_name));
}

// A library loaded with RTLD_DEEPBIND finds libc's functions before ours. Its blocks would be
// unseen, and those that it frees would seem lost.
static void take_over_lookups_in(const struct link_map *libc) {
#define NAME(name) #name,
  static const char *const names[] = {MP_NEXT_ALLOCATOR_FUNCTIONS(NAME)};
  const struct link_map *self = mp_loaded_object_at(&mp_preload_mode).map;
  if (!mp_malloc_is_foreign && self)
    mp_redirect_lookups(libc, self, names, MP_COUNT(names));
}

MP_COLD void mp_preload_start(void) {
  if (mp_preload_mode != MP_PRELOAD_NOT_STARTED)
    return;
#define FIND(name) mp_next_allocator.name = mp_next_symbol_required(#name);
  MP_NEXT_ALLOCATOR_FUNCTIONS(FIND)
  // A sanitizer with a heap of its own also intercepts libc, and is not ready to be called yet.
  static const char sanitizer[] = "__sanitizer_get_allocated_size";
  if (__memprof_init || mp_next_symbol(sanitizer) ||
      (mp_program_defines(sanitizer) && mp_program_defines("malloc"))) {
    mp_preload_mode = MP_PRELOAD_DORMANT;
    return;
  }
  mp_allocator_libraries_find();
  const struct mp_loaded_object allocator = mp_allocator_libraries.front;
  const bool is_found = allocator.map, is_glibc = is_found && allocator.map == mp_loaded_libc().map;
  // With two allocators, we cannot tell which of them to ask about a block.
  const bool is_alone = mp_allocator_libraries.count == (size_t)!is_glibc;
  mp_collector_want_plan(&mp_detour_plan);
  mp_runtime_start(&(struct mp_program){
      .allocator_name = is_glibc   ? "glibc"
                        : is_found ? mp_path_base_name(allocator.map->l_name)
                                   : "",
      .store = &mp_address_table,
      .start_sampling = mp_sampling_switch,
      .default_options = __memprof_default_options,
      .knows_rounding = is_found && is_alone && mp_rounding_start(allocator.map, is_glibc),
      .allocator = is_glibc ? (struct mp_range){0, 0} : mp_allocator_libraries.back.extent,
      .is_over_glibc = is_glibc});
  mp_preload_mode = mp_options.sample_interval ? MP_PRELOAD_SAMPLING : MP_PRELOAD_EVERY_BLOCK;
  pthread_atfork(NULL, NULL, mp_sampling_after_fork);
  if (mp_options_want_leak_scan() && !mp_options.sample_interval)
    mp_stale_pointers_start();
  // Clearing a block this small touches no new page, since glibc has written headers around it.
  // Other allocators may not have.
  if (is_glibc && is_alone && mp_clears_stale && !mp_process_variable("MALLOC_PERTURB_"))
    mp_largest_cleared = MP_SMALLEST_PAGE_SIZE;
  mp_isolation_start(
      is_alone && !mp_detour_plan.is_built_in && !mp_malloc_is_foreign ? allocator.map : NULL,
      is_glibc);
  if (is_glibc)
    take_over_lookups_in(allocator.map);
  mp_own_functions_start();
  mp_unseen_allocators_start(&mp_detour_plan);
  if (is_glibc && is_alone && !mp_detour_plan.is_built_in)
    mp_least_spacing = MP_SMALLEST_GLIBC_CHUNK;
  mp_built_in_start();
  mp_mismatches_start(is_glibc && is_alone);
  mp_leak_annotations_start();
  if (!mp_options.follow_children)
    leave_preload_list();
}

// The library is marked to be initialised before all others.
__attribute__((constructor)) static void start_at_the_latest(void) { mp_preload_start(); }
