#include "attach/filters.h"

#include "os/newer_kernels.h"
#include "os/sandbox.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/socket.h>

#define REMEDY "; start it with `memprof run`, which needs no such call"

// The forms of each system call that attaching makes the process execute.
static const struct needed_call {
  const char *name;
  long number;
  const long (*forms)[6]; // Argument lists. The first is a placeholder, since a row may have none.
  size_t count;
} needed[] = {
#define FORMS(...)                                                                                 \
  (const long[][6]) { {0}, __VA_ARGS__ }
#define MP_CALL(name, properties, size, flags, timeout, ...)                                       \
  {#name, SYS_##name, FORMS(__VA_ARGS__), sizeof(FORMS(__VA_ARGS__)) / sizeof(long[6])},
#include "os/call_table.def"
};

struct inspection {
  struct mp_stopper *threads;
  bool needs_marks;
  GError **error;
};

// The advice with which `--idle` marks pages, and unmarks them.
static const long marks[] = {MADV_RANDOM, MADV_SEQUENTIAL, MADV_NORMAL};

// Runs each filter of a stopped thread, and sets `*name` to the first forbidden call. Returns 0, or
// an errno value if the filters cannot be read.
static int find_forbidden_call(pid_t id, bool needs_marks, const char **name) {
  g_autofree struct sock_filter *code = g_new(struct sock_filter, BPF_MAXINSNS);
  for (long number = 0, length; !*name; number++) {
    if ((length = ptrace(PTRACE_SECCOMP_GET_FILTER, id, number, code)) < 0)
      return errno == ENOENT ? 0 : errno;
    for (const struct needed_call *call = needed; call < needed + MP_COUNT(needed); call++)
      for (size_t form = 1; !*name && form < call->count; form++)
        if (!mp_filter_allows(code, (size_t)length, call->number, call->forms[form]))
          *name = call->name;
    for (size_t index = 0; needs_marks && !*name && index < MP_COUNT(marks); index++)
      if (!mp_filter_allows(code, (size_t)length, SYS_madvise, (const long[6]){1, 1, marks[index]}))
        *name = "the madvise of --idle";
  }
  return 0;
}

// A thread with as many filters as we have is assumed to have only those of the container that we
// share. Reading other filters takes a stop, so `*is_done` stays false until the thread can be
// stopped safely.
static bool inspect_thread(const struct inspection *self, pid_t id, int64_t waited, bool *is_done) {
  char status[MP_STATUS_CAPACITY];
  mp_stopper_read_status(self->threads, id, status);
  if (mp_status_number(status, "Seccomp") == SECCOMP_MODE_STRICT)
    return FAILURE(self->error, "it is in seccomp's strict sandbox" REMEDY);
  const uint64_t count = mp_status_number(status, "Seccomp_filters");
  if ((*is_done = !mp_status_number(status, "Seccomp") ||
                  (count && count == mp_process_status("Seccomp_filters"))))
    return true;
  struct mp_tracee *thread = observe_thread(self->threads, id);
  if ((*is_done = count && count == thread->allowed_filters))
    return true;
  if (!(*is_done = may_be_stopped(thread, waited))) {
    g_autofree char *risk = describe_risk(thread);
    return waited < ATTACH_TIMEOUT ||
           FAILURE(self->error, "its seccomp sandbox cannot be read: for 10 s %s" REMEDY, risk);
  }
  const char *forbidden = NULL;
  const int failure = mp_stopper_stop_one(self->threads, thread, mp_stopper_now() + ATTACH_TIMEOUT)
                          ?: find_forbidden_call(id, self->needs_marks, &forbidden);
  mp_tracee_release(thread);
  if (forbidden)
    return FAILURE(self->error, "its seccomp sandbox forbids %s, which attaching needs" REMEDY,
                   forbidden);
  thread->allowed_filters = failure ? 0 : count;
  return !failure || failure == ESRCH ||
         FAILURE(self->error, "it has a seccomp sandbox that might kill it, and that only root can "
                              "read, from outside any; attach so, or start it with `memprof run`");
}

static bool inspect_threads(void *context) {
  const struct inspection *self = context;
  g_autoptr(GArray) ids = list_thread_ids(self->threads);
  for (const int64_t began = mp_stopper_now(); ids->len; g_usleep(ids->len ? 500 : 0))
    for (size_t index = ids->len; index--;) {
      bool is_done = false;
      if (!inspect_thread(self, g_array_index(ids, pid_t, index), mp_stopper_now() - began,
                          &is_done))
        return false;
      if (is_done)
        g_array_remove_index_fast(ids, (guint)index);
    }
  return true;
}

bool check_filters(struct mp_stopper *threads, bool needs_marks, GError **error) {
  return with_tracer(inspect_threads, &(struct inspection){threads, needs_marks, error});
}
