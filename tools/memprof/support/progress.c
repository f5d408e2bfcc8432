#include "support/progress.h"

#include <glib.h>
#include <stdio.h>
#include <unistd.h>

static gint64 due;
static bool on_screen, is_off;

void progress_allow(bool is_allowed) { is_off = !is_allowed; }

void progress_show(const char *activity, size_t done, size_t total) {
  if (is_off)
    return;
  gint64 now = g_get_monotonic_time();
  if (!due)
    due = now + G_USEC_PER_SEC;
  if (now < due)
    return;
  on_screen = isatty(STDERR_FILENO);
  due = now + (on_screen ? G_USEC_PER_SEC / 10 : 10 * G_USEC_PER_SEC);
  fprintf(stderr, on_screen ? "\rmemprof: %s, %zu of %zu\033[K" : "memprof: %s, %zu of %zu\n",
          activity, done, total);
}

void progress_clear(void) {
  if (on_screen)
    fputs("\r\033[K", stderr);
  on_screen = false;
}
