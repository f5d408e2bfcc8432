#include "runtime/exit_handlers.h"

#include "common/bytes.h"
#include "common/modules.h"
#include "common/system_call.h"
#include "runtime/dump.h"
#include "runtime/tracing_helper.h"

#include <stdio.h>

// glibc gives these handlers the exit status too.
typedef void exit_handler(void *argument, int status);
int __cxa_atexit(exit_handler *handler, void *argument, void *module);
int __cxa_at_quick_exit(exit_handler *handler, void *module);

static bool has_started_late;

// Going back into exit() could wait for a lock that a parked thread holds.
static void end_if_threads_are_stopped(int status) {
  if (!mp_stopped_threads_exist())
    return;
  mp_stopped_threads_park();
  MP_SYSTEM(exit_group, status);
}

// Handlers run in reverse order, so the first to be registered runs last. All that exit() has left
// to do is what fcloseall() does.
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

static uint64_t dynamic_value(const struct mp_module *module, int64_t tag) {
  for (const Elf64_Phdr *header = module->headers; header < module->headers + module->header_count;
       header++) {
    if (header->p_type != PT_DYNAMIC)
      continue;
    for (const Elf64_Dyn *entry = (const Elf64_Dyn *)(module->bias + header->p_vaddr);
         entry->d_tag != DT_NULL; entry++)
      if (entry->d_tag == tag)
        return entry->d_un.d_val;
  }
  return 0;
}

// The loader begins with the last library that asks to be initialized first, and goes on with the
// executable's .preinit_array. Whatever ran before us may have registered a handler.
static bool is_first_initializer(void) {
  const struct mp_module *first = NULL;
  for (const struct mp_module *module = mp_modules_first(); module; module = mp_module_next(module))
    if (dynamic_value(module, DT_FLAGS_1) & DF_1_INITFIRST)
      first = module;
  if (first && mp_range_holds(first->extent, (uintptr_t)&has_started_late))
    return true;
  return (!first || mp_text_equal(mp_path_base_name(first->path ?: ""), "libmemprof.so")) &&
         dynamic_value(mp_modules_first(), DT_PREINIT_ARRAYSZ) == sizeof(void (*)(void));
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
