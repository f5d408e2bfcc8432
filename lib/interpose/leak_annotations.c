#include "interpose/leak_annotations.h"

#include "loader/loaded_objects.h"
#include "loader/next_symbol.h"
#include "loader/rebinding.h"
#include "recorder/recorder.h"
#include "runtime/options.h"
#include "runtime/scan_facts.h"

#include <link.h>

static MP_THREAD_LOCAL unsigned disablings;

static void disable(void) { disablings++, mp_thread_leak_flag = MP_LEAK_IGNORED; }

static void enable(void) {
  disablings -= disablings > 0;
  mp_thread_leak_flag = disablings ? MP_LEAK_IGNORED : 0;
}

static void ignore_object(const void *pointer) {
  mp_recorder_settings.store->ignore_leak(mp_address_of(pointer));
}

static void change_root_region(const void *start, size_t size, int change) {
  struct mp_thread *self = mp_thread_enter(MP_TO_RELEASE);
  if (self)
    mp_root_region_change(&self->arena, (struct mp_range){mp_address_of(start), size}, change);
  mp_thread_leave(self);
}

static void register_root_region(const void *start, size_t size) {
  change_root_region(start, size, 1);
}
static void unregister_root_region(const void *start, size_t size) {
  change_root_region(start, size, -1);
}

static void bind_in(const struct link_map *module) {
#define OFFER(function)                                                                            \
  {                                                                                                \
    .name = "__lsan_" #function, .replacement = (function)                                         \
  }
  struct mp_rebinding offers[] = {OFFER(disable), OFFER(enable), OFFER(ignore_object),
                                  OFFER(register_root_region), OFFER(unregister_root_region)};
  mp_bind_missing(module, offers, MP_COUNT(offers));
}

// The calling thread is running the module's code, so the module stays loaded.
static void bind_in_new_module(uintptr_t address) {
  const struct link_map *module = mp_loaded_object_at((const void *)address).map;
  if (module)
    bind_in(module);
}

void mp_leak_annotations_start(void) {
  if (!mp_options_want_leak_scan() || mp_options.sample_interval ||
      mp_first_symbol("__lsan_disable"))
    return;
  for (const struct link_map *module = _r_debug.r_map; module; module = module->l_next)
    bind_in(module);
  mp_recorder_settings.on_new_module = bind_in_new_module;
}
