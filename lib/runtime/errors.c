#include "runtime/errors.h"

#include "os/process.h"
#include "os/system_call.h"
#include "recorder/thread.h"
#include "runtime/dump.h"
#include "runtime/options.h"
#include "runtime/stack_printer.h"

#include <stdlib.h>

void (*mp_death_callback)(void);

void mp_print_stack_of(struct mp_caller caller) {
  struct mp_thread *self = mp_thread_enter(MP_TO_ALLOCATE);
  if (!self)
    return;
  MP_STDERR_SINK(sink);
  struct mp_trace trace = mp_walk(&self->walker, caller, MP_DEPTH_LIMIT);
  struct mp_symbolizer *symbolizer = mp_symbolizer_start();
  mp_print_frames(&sink, symbolizer, trace.frames, trace.depth);
  mp_sink_flush(&sink);
  mp_symbolizer_stop(symbolizer);
  mp_thread_leave(self);
}

#define REPORT_PREFIX "==%d==ERROR: MemProfiler: "

__attribute__((noreturn)) static void die(struct mp_sink *sink, const char *tag, bool by_abort) {
  if (mp_options.print_summary)
    mp_print(sink, "SUMMARY: MemProfiler: %s\n", tag);
  mp_sink_flush(sink);
  void (*callback)(void) = MP_EXCHANGE(mp_death_callback, NULL);
  if (callback)
    callback();
  if (by_abort && !mp_options.handle_abort)
    mp_dump(MP_DUMP_BEFORE_ABORT, SIGABRT);
  if (by_abort)
    abort();
  mp_dump(MP_DUMP_BEFORE_FAILURE, (int)mp_options.exitcode);
  MP_SYSTEM(exit_group, mp_options.exitcode);
  __builtin_unreachable();
}

void mp_die_of_failure(struct mp_caller caller, const char *tag, const char *format, ...) {
  MP_STDERR_SINK(sink);
  mp_print(&sink, REPORT_PREFIX, mp_process_id());
  va_list arguments;
  va_start(arguments, format);
  mp_print_list(&sink, format, arguments);
  va_end(arguments);
  mp_print(&sink, "\n");
  mp_sink_flush(&sink);
  mp_print_stack_of(caller);
  mp_print(&sink, "HINT: with allocator_may_return_null=1 the program would be told, and go on\n");
  die(&sink, tag, mp_options.abort_on_error);
}

void mp_die_of_misuse(struct mp_caller caller, const char *tag, const void *pointer,
                      const char *explanation) {
  MP_STDERR_SINK(sink);
  mp_print(&sink, REPORT_PREFIX "%s: 0x%lx\n", mp_process_id(), explanation, (uintptr_t)pointer);
  mp_sink_flush(&sink);
  mp_print_stack_of(caller);
  die(&sink, tag, true);
}

void mp_die_of_limit(const char *what, int64_t limit_mb, uint64_t size) {
  MP_STDERR_SINK(sink);
  mp_print(&sink, REPORT_PREFIX "%s: %lu MiB against a limit of %ld MiB\n", mp_process_id(), what,
           size / MP_MIB, limit_mb);
  die(&sink, "memory-limit-exceeded", mp_options.abort_on_error);
}
