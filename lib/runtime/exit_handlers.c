#include "runtime/exit_handlers.h"

#include "base/bytes.h"
#include "loader/loadable.h"
#include "loader/loaded_objects.h"
#include "loader/next_symbol.h"
#include "os/system_call.h"
#include "runtime/dump.h"
#include "runtime/tracing_helper.h"

#include <link.h>
#include <stdio.h>

// glibc gives these handlers the exit status too.
typedef void exit_handler(void *argument, int status);
int __cxa_atexit(exit_handler *handler, void *argument, void *module);
int __cxa_at_quick_exit(exit_handler *handler, void *module);

static bool has_started_late;

// Returning into exit() could deadlock on a lock that a stopped thread holds.
static void end_if_threads_are_stopped(int status) {
  if (!mp_stopped_threads_exist())
    return;
  mp_stopped_threads_park();
  MP_SYSTEM(exit_group, status);
}

// Handlers run in reverse order, so the first to be registered runs last. All that exit() has left
// to do is what fcloseall() does. `flushes` is NULL for quick_exit(), which does not flush.
MP_UNRECORDED static void dump_as_last_handler(void *flushes, int status) {
  mp_dump(MP_DUMP_AT_EXIT, status);
  if (flushes && mp_stopped_threads_exist()) {
    mp_stopped_threads_expect_locks();
    fcloseall();
  }
  end_if_threads_are_stopped(status);
}

// The handlers that follow may need the other threads.
MP_UNRECORDED static void dump_before_other_handlers(void *unused, int status) {
  (void)unused;
  mp_dump(MP_DUMP_AT_EXIT, status);
  mp_stopped_threads_release();
}

// Destructors run from one exit handler, so a handler added now runs after the last of them.
__attribute__((destructor)) static void schedule_last_dump(void) {
  if (has_started_late && __cxa_atexit(dump_before_other_handlers, NULL, NULL))
    dump_before_other_handlers(NULL, 0);
}

// Whether no code that ran before the runtime can have registered an exit handler. The loader first
// initializes the last library that has DF_1_INITFIRST, and then runs the executable's
// .preinit_array.
static bool is_first_initializer(void) {
  const struct link_map *first = NULL;
  for (const struct link_map *module = _r_debug.r_map; module; module = module->l_next)
    if (mp_dynamic_value(module, DT_FLAGS_1) & DF_1_INITFIRST)
      first = module;
  if (first && first == mp_loaded_object_at(&has_started_late).map)
    return true;
  return (!first || mp_text_equal(mp_path_base_name(first->l_name), MP_PRELOAD_LIBRARY)) &&
         mp_dynamic_value(_r_debug.r_map, DT_PREINIT_ARRAYSZ) == sizeof(void (*)(void));
}

void mp_exit_handlers_start(bool is_before_main) {
  exit_handler *const handler =
      is_before_main && is_first_initializer() ? dump_as_last_handler : dump_before_other_handlers;
  has_started_late = !is_before_main || __cxa_atexit(handler, &has_started_late, NULL);
  __cxa_at_quick_exit(handler, NULL);
}

int mp_dump_before_exiting_now(int status) {
  const int error = mp_dump(MP_DUMP_AT_EXIT, status);
  mp_stopped_threads_park();
  return error;
}
