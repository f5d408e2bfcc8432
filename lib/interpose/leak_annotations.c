#include "interpose/leak_annotations.h"

#include "loader/loaded_objects.h"
#include "loader/next_symbol.h"
#include "loader/rebinding.h"
#include "os/system_call.h"
#include "recorder/recorder.h"
#include "runtime/dump.h"
#include "runtime/errors.h"
#include "runtime/exit_handlers.h"
#include "runtime/leak_report.h"
#include "runtime/lsan_settings.h"
#include "runtime/options.h"
#include "runtime/scan_facts.h"
#include "runtime/start.h"

#include <link.h>

static MP_THREAD_LOCAL unsigned disablings;

void mp_lsan_disable(void) { disablings++, mp_thread_leak_flag = MP_LEAK_IGNORED; }

void mp_lsan_enable(void) {
  disablings -= disablings > 0;
  mp_thread_leak_flag = disablings ? MP_LEAK_IGNORED : 0;
}

void mp_lsan_ignore_object(const void *pointer) {
  if (mp_runtime_started)
    mp_recorder_settings.store->ignore_leak(mp_address_of(pointer));
}

static void change_root_region(const void *start, size_t size, int change) {
  struct mp_thread *self = mp_runtime_started ? mp_thread_enter(MP_TO_RELEASE) : NULL;
  if (self)
    mp_root_region_change(&self->arena, (struct mp_range){mp_address_of(start), size}, change);
  mp_thread_leave(self);
}

void mp_lsan_register_root_region(const void *start, size_t size) {
  change_root_region(start, size, 1);
}
void mp_lsan_unregister_root_region(const void *start, size_t size) {
  change_root_region(start, size, -1);
}

int mp_lsan_do_recoverable_leak_check(void) {
  const int result = mp_lsan.detect_leaks ? mp_dump(MP_DUMP_LEAK_CHECK, 0) : MP_NO_LEAKS;
  return result == MP_LEAKS_FOUND || result == MP_LEAKS_UNNAMED;
}

// Ends the process as LeakSanitizer does, without exit handlers. The last profile has the leaks.
MP_NOINLINE static void die_of_leaks(void) {
  void (*callback)(void) = MP_EXCHANGE(mp_death_callback, NULL);
  if (callback)
    callback();
  mp_dump_before_exiting_now((int)mp_lsan.exitcode);
  MP_SYSTEM(exit_group, mp_lsan.exitcode);
}

// What is lost after a check that has passed is no leak, so the profile must suppress it.
MP_NOINLINE static void waive_check_at_exit(void) {
  const mp_signal_set mask = mp_dump_exclude();
  mp_lsan_turn_off_at_exit("an earlier __lsan_do_leak_check()");
  mp_dump_allow(mask);
}

// The two functions above are out of line to keep this frame small: its gaps could hold stale
// pointers. If the check has no result, the scan at exit still counts. So it does under `memprof
// run` for leaks that may be suppressed: the tool has names, and the program need not die.
void mp_lsan_do_leak_check(void) {
  static bool is_done;
  if (!mp_lsan.detect_leaks || MP_EXCHANGE(is_done, true))
    return;
  const int result = mp_dump(MP_DUMP_LEAK_CHECK, 0);
  if (result == MP_NO_LEAKS)
    waive_check_at_exit();
  else if (mp_lsan.exitcode &&
           (result == MP_LEAKS_FOUND || (result == MP_LEAKS_UNNAMED && !mp_options.run_id)))
    die_of_leaks();
}

static void bind_in(const struct link_map *module) {
#define OFFER(result, function, parameters, arguments)                                             \
  {.name = "__lsan_" #function, .replacement = mp_lsan_##function},
  struct mp_rebinding offers[] = {MP_LSAN_FUNCTIONS(OFFER)};
  mp_bind_missing(module, offers, MP_COUNT(offers));
}

// The calling thread is running the module's code, so the module stays loaded.
static void bind_in_new_module(uintptr_t address) {
  const struct link_map *module = mp_loaded_object_at((const void *)address).map;
  if (module)
    bind_in(module);
}

void mp_leak_annotations_start(void) {
  const bool scans = mp_options_want_leak_scan() && !mp_options.sample_interval;
  if (scans || mp_program.is_linked)
    mp_lsan_settings_load();
  if (!scans || mp_first_symbol("__lsan_disable"))
    return;
  for (const struct link_map *module = _r_debug.r_map; module; module = module->l_next)
    bind_in(module);
  mp_recorder_settings.on_new_module = bind_in_new_module;
}
