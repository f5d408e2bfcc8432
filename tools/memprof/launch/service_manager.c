#include "launch/service_manager.h"

#include <glib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

// Those that sd_listen_fds() and sd_watchdog_enabled() compare with getpid(), and systemd's own.
static const char *const id_variables[] = {"LISTEN_PID", "WATCHDOG_PID", "SYSTEMD_EXEC_PID"};

// Whether `text`, which may be NULL, is this number.
static bool is_number(const char *text, guint64 number) {
  return text && g_ascii_string_to_unsigned(text, 10, number, number, NULL, NULL);
}

bool is_started_by_systemd(void) {
  return is_number(g_getenv("SYSTEMD_EXEC_PID"), (guint64)getpid());
}

// The inode number of a process's pidfd, which unlike its id is never reused; or 0.
static guint64 pidfd_id_of(pid_t id) {
  const int handle = (int)syscall(SYS_pidfd_open, id, 0);
  struct stat status = {.st_ino = 0};
  if (handle >= 0) {
    fstat(handle, &status);
    close(handle);
  }
  return status.st_ino;
}

static char **set_number(char **environment, const char *name, guint64 number) {
  g_autofree char *text = g_strdup_printf("%lu", number);
  return g_environ_setenv(environment, name, text, TRUE);
}

char **service_variables_inherit(char **environment, int tool) {
  for (size_t index = 0; index < G_N_ELEMENTS(id_variables); index++)
    if (is_number(g_environ_getenv(environment, id_variables[index]), (guint64)tool))
      environment = set_number(environment, id_variables[index], (guint64)getpid());
  const char *pidfd_id = g_environ_getenv(environment, "LISTEN_PIDFDID");
  return pidfd_id && is_number(pidfd_id, pidfd_id_of(tool))
             ? set_number(environment, "LISTEN_PIDFDID", pidfd_id_of(getpid()))
             : environment;
}
