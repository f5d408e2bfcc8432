#include "interpose/leak_annotations.h"

#include "common/rebinding.h"
#include "reach/roots.h"
#include "recorder/recorder.h"
#include "runtime/options.h"

static MP_THREAD_LOCAL unsigned disablings;

static void disable(void) { disablings++, mp_thread_excuse = MP_EXCUSED; }

static void enable(void) {
  disablings -= disablings > 0;
  mp_thread_excuse = disablings ? MP_EXCUSED : 0;
}

static void ignore_object(const void *pointer) {
  mp_recorder_settings.store->excuse((uintptr_t)pointer);
}

static void register_root_region(const void *start, size_t size) {
  struct mp_thread *self = mp_thread_enter(MP_TO_RELEASE);
  if (self && size)
    mp_roots_register(&self->arena, (struct mp_range){(uintptr_t)start, size});
  mp_thread_leave(self);
}

static void unregister_root_region(const void *start, size_t size) {
  mp_roots_unregister((struct mp_range){(uintptr_t)start, size});
}

void mp_leak_annotations_start(void) {
#define OFFER(function)                                                                            \
  {                                                                                                \
    .name = "__lsan_" #function, .replacement = (function)                                         \
  }
  struct mp_rebinding offers[] = {OFFER(disable), OFFER(enable), OFFER(ignore_object),
                                  OFFER(register_root_region), OFFER(unregister_root_region)};
  if (mp_options_want_marking() && !mp_options.sample_interval)
    mp_bind_missing(offers, MP_COUNT(offers));
}
