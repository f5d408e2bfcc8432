// From clang's <sanitizer/common_interface_defs.h>: where the profile goes, and error reports.

#include "base/print.h"
#include "interpose/linked/entry.h"
#include "runtime/collector_client.h"
#include "runtime/dump.h"
#include "runtime/errors.h"
#include "runtime/output.h"

#include <limits.h>

static mp_signal_set begin_change(void) {
  if (!mp_runtime_started)
    mp_linked_start();
  return mp_dump_exclude();
}

// A path that cannot be used gets a message, and the previous one stays.
MP_PUBLIC void __sanitizer_set_report_path(const char *path) {
  mp_signal_set mask = begin_change();
  if (mp_output_choose(path ? path : "stderr"))
    mp_collector_leave();
  mp_dump_allow(mask);
}

MP_PUBLIC void __sanitizer_set_report_fd(void *descriptor) {
  mp_signal_set mask = begin_change();
  mp_output_choose_descriptor((int)(intptr_t)descriptor);
  mp_collector_leave();
  mp_dump_allow(mask);
}

MP_PUBLIC const char *__sanitizer_get_report_path(void) {
  static char path[PATH_MAX];
  mp_signal_set mask = begin_change();
  path[0] = '\0';
  if (mp_output_prefix())
    mp_append(path, sizeof path, "%s", mp_output_name());
  mp_dump_allow(mask);
  return path;
}

MP_PUBLIC void __sanitizer_print_stack_trace(void) { mp_print_stack_of(MP_CALLER()); }

MP_PUBLIC void __sanitizer_set_death_callback(void (*callback)(void)) {
  MP_STORE(mp_death_callback, callback);
}

// Returns 1 to the first caller only, so that one thread reports a crash.
MP_PUBLIC int __sanitizer_acquire_crash_state(void) {
  static bool is_taken;
  return !MP_EXCHANGE(is_taken, true);
}

MP_PUBLIC __attribute__((weak)) void __sanitizer_report_error_summary(const char *summary) {
  MP_STDERR_SINK(sink);
  mp_print(&sink, "%s\n", summary);
  mp_sink_flush(&sink);
}

// The runtime has read what it needs from files at start-up, and sees a seccomp filter as it is
// installed. The arguments are about coverage, which it does not collect.
MP_PUBLIC void __sanitizer_sandbox_on_notify(void *arguments) {
  (void)arguments;
  if (!mp_runtime_started)
    mp_linked_start();
}
