#include "collect/liveness_page.h"

#include "base/bytes.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

// All clients rely on the page, so none may change it. Before Linux 5.1 there is no seal for that,
// and processes get a read-only descriptor that they cannot reopen.
static bool protect(struct liveness_page *liveness_page) {
  const int seals = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL, file = liveness_page->file;
  if (!fcntl(file, F_ADD_SEALS, seals | F_SEAL_FUTURE_WRITE))
    return true;
  g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", file);
  liveness_page->file = open(path, O_RDONLY | O_CLOEXEC);
  const bool is_protected =
      liveness_page->file >= 0 && !fchmod(file, 0) && !fcntl(file, F_ADD_SEALS, seals);
  close(file);
  return is_protected;
}

bool liveness_page_open(struct liveness_page *liveness_page) {
  struct rlimit limit;
  mp_move = memmove;
  mp_fill = memset;
  errno = EFBIG;
  if (getrlimit(RLIMIT_FSIZE, &limit) || limit.rlim_cur < MP_LEDGER_CAPACITY)
    return false;
  const int file = liveness_page->file =
      memfd_create("memprof liveness page", MFD_CLOEXEC | MFD_ALLOW_SEALING);
  struct mp_liveness_page *page =
      file < 0 || ftruncate(file, MP_PAGE_SIZE)
          ? MAP_FAILED
          : mmap(NULL, MP_PAGE_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (page == MAP_FAILED || !protect(liveness_page))
    return false;
  liveness_page->page = page;
  return liveness_page->is_open = liveness_page_take_over(liveness_page);
}

// A robust futex, set up by hand because a mutex cannot change its owner without being unlocked. It
// replaces libc's robust list for this thread, which has no robust mutex. The kernel clears `owner`
// at a thread's exit only if it still has that thread's id.
bool liveness_page_take_over(struct liveness_page *liveness_page) {
  static struct robust_list_head head;
  static struct robust_list entry;
  entry.next = &head.list;
  head.list.next = &entry;
  head.futex_offset = (long)((uintptr_t)&liveness_page->page->owner - (uintptr_t)&entry);
  if (syscall(SYS_set_robust_list, &head, sizeof head))
    return false;
  MP_RELEASE(liveness_page->page->owner, (uint32_t)syscall(SYS_gettid));
  liveness_page_heartbeat(liveness_page);
  return true;
}

void liveness_page_close(struct liveness_page *liveness_page) {
  if (liveness_page->is_open)
    MP_RELEASE(liveness_page->page->owner, 0);
  liveness_page->is_open = false;
}

const char *liveness_page_failure(void) {
  return errno == EFBIG ? "`ulimit -f` is under 4 GiB" : g_strerror(errno);
}

void liveness_page_heartbeat(struct liveness_page *liveness_page) {
  MP_STORE(liveness_page->page->heartbeat, (uint64_t)g_get_real_time() / 1000);
}

// Pairs with the addition in liveness_page_wake().
uint32_t liveness_page_wake_count(const struct liveness_page *liveness_page) {
  return MP_ACQUIRE(liveness_page->page->wake_count);
}

void liveness_page_wait(struct liveness_page *liveness_page, uint32_t count, gint64 timeout) {
  if (timeout > 0)
    syscall(SYS_futex, &liveness_page->page->wake_count, FUTEX_WAIT, count,
            &(struct timespec){timeout / G_USEC_PER_SEC, timeout % G_USEC_PER_SEC * 1000});
}

void liveness_page_wake(struct liveness_page *liveness_page) {
  __atomic_fetch_add(&liveness_page->page->wake_count, 1, __ATOMIC_RELEASE);
  syscall(SYS_futex, &liveness_page->page->wake_count, FUTEX_WAKE, 1, NULL);
}

static bool send_plan(int socket, const struct mp_detour_plan *plan, union mp_handover *control) {
  struct iovec contents = plan ? (struct iovec){(void *)plan, sizeof *plan} : (struct iovec){"", 1};
  const struct msghdr message = {.msg_iov = &contents,
                                 .msg_iovlen = 1,
                                 .msg_control = control,
                                 .msg_controllen = control ? sizeof *control : 0};
  return sendmsg(socket, &message, MSG_NOSIGNAL | MSG_DONTWAIT) > 0;
}

bool hand_over(int socket, const struct shared_ledger *ledger,
               const struct liveness_page *liveness_page, const struct mp_detour_plan *plan) {
  union mp_handover control = {.header = {sizeof control, SOL_SOCKET, SCM_RIGHTS}};
  control.descriptors[0] = ledger->descriptor;
  control.descriptors[1] = liveness_page->file;
  return send_plan(socket, plan, &control);
}

bool hand_over_plan(int socket, const struct mp_detour_plan *plan) {
  return send_plan(socket, plan, NULL);
}
