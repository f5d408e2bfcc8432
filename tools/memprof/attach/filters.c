#include "attach/filters.h"

#include "os/process.h"
#include "os/sandbox.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#define REMEDY "; start it with `memprof run`, which needs no such call"
#define CALL(name, ...)                                                                            \
  {                                                                                                \
    #name, SYS_##name, { __VA_ARGS__ }                                                             \
  }

// What the stub, the loader and the runtime do, with the arguments that filters look at.
static const struct needed_call {
  const char *name;
  long number, arguments[6];
} needed[] = {
    CALL(memfd_create, 1, MFD_CLOEXEC),
    CALL(mmap, 0, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS),
    CALL(mmap, 0, 1, PROT_READ | PROT_WRITE, MAP_SHARED),
    CALL(mmap, 1, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED),
    CALL(mprotect, 1, 1, PROT_READ),
    CALL(munmap, 1, 1),
    CALL(munlock, 1, 1),
    CALL(mremap, 1, 0, 1, MREMAP_MAYMOVE),
    CALL(madvise, 1, 1, MADV_DONTFORK),
    CALL(madvise, 1, 1, MADV_WIPEONFORK),
    CALL(madvise, 1, 1, MADV_DONTDUMP),
    CALL(openat, AT_FDCWD, 1, O_RDONLY | O_CLOEXEC),
    CALL(read, 3),
    CALL(pread64, 3),
    CALL(write, 3),
    CALL(close, 3),
    CALL(newfstatat, 3),
    CALL(fstat, 3),
    CALL(readlinkat, AT_FDCWD),
    CALL(socketpair, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC),
    CALL(recvmsg, 3, 1, MSG_CMSG_CLOEXEC | MSG_DONTWAIT),
    CALL(rt_sigprocmask, SIG_SETMASK),
    CALL(rt_sigreturn, 0),
    CALL(futex, 1, FUTEX_WAKE_PRIVATE),
    CALL(prctl, PR_GET_NAME),
    CALL(prctl, PR_GET_TSC),
    CALL(prctl, PR_SET_VMA),
    CALL(brk, 0),
    CALL(getrandom, 1),
    CALL(clock_gettime, 0),
    CALL(sched_yield, 0),
    CALL(getpid, 0),
    CALL(gettid, 0),
};

struct inspection {
  const struct traced_process *process;
  const struct process_monitor *monitor;
  GError **error;
};

// Returns an errno value if they cannot be read.
static int find_forbidden_call(pid_t id, const char **name) {
  g_autofree struct sock_filter *code = g_new(struct sock_filter, BPF_MAXINSNS);
  for (long number = 0, length; !*name; number++) {
    if ((length = ptrace(PTRACE_SECCOMP_GET_FILTER, id, number, code)) < 0)
      return errno == ENOENT ? 0 : errno;
    for (size_t index = 0; !*name && index < G_N_ELEMENTS(needed); index++)
      if (!mp_filter_allows(code, (size_t)length, needed[index].number, needed[index].arguments))
        *name = needed[index].name;
  }
  return 0;
}

// Filters that we have as many of are taken for those of the container that we are both in.
// Reading others takes a stop, so `*is_done` stays false until the thread is ready for one.
static bool inspect_thread(const struct inspection *self, pid_t id, gint64 waited, bool *is_done) {
  char status[MP_STATUS_CAPACITY];
  monitor_thread_status(self->monitor, id, status);
  if (mp_status_number(status, "Seccomp") == SECCOMP_MODE_STRICT)
    return FAILURE(self->error, "it is in seccomp's strict sandbox" REMEDY);
  const uint64_t count = mp_status_number(status, "Seccomp_filters");
  if ((*is_done = !mp_status_number(status, "Seccomp") ||
                  (count && count == mp_process_status("Seccomp_filters"))))
    return true;
  struct watched_thread *thread = watch_thread(&self->process->watch, id);
  if ((*is_done = count && count == thread->allowed_filters))
    return true;
  if (!(*is_done = may_be_stopped(thread, waited))) {
    g_autofree char *risk = describe_risk(thread);
    return waited < TRACING_PATIENCE ||
           FAILURE(self->error, "its seccomp sandbox cannot be read: for 10 s %s" REMEDY, risk);
  }
  struct tracee tracee;
  const char *forbidden = NULL;
  const int failure =
      tracee_stop(&tracee, self->process, id) ? find_forbidden_call(id, &forbidden) : errno;
  tracee_release(&tracee);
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
  g_autoptr(GArray) ids = list_threads(self->monitor->folder);
  for (const gint64 began = g_get_monotonic_time(); ids->len; g_usleep(ids->len ? 500 : 0))
    for (size_t index = ids->len; index--;) {
      bool is_done = false;
      if (!inspect_thread(self, g_array_index(ids, pid_t, index), g_get_monotonic_time() - began,
                          &is_done))
        return false;
      if (is_done)
        g_array_remove_index_fast(ids, (guint)index);
    }
  return true;
}

bool check_filters(const struct traced_process *process, const struct process_monitor *monitor,
                   GError **error) {
  return with_tracer(inspect_threads, &(struct inspection){process, monitor, error});
}
