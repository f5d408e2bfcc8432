#include "live/beacon.h"

#include "common/bytes.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

// The mutex has pointers that libc writes through, so no process may change the page. Before Linux
// 5.1 there is no seal for that, and processes get a read-only descriptor that they cannot reopen.
static bool protect(struct beacon *beacon) {
  const int seals = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL, file = beacon->file;
  if (!fcntl(file, F_ADD_SEALS, seals | F_SEAL_FUTURE_WRITE))
    return true;
  g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", file);
  beacon->file = open(path, O_RDONLY | O_CLOEXEC);
  const bool is_protected =
      beacon->file >= 0 && !fchmod(file, 0) && !fcntl(file, F_ADD_SEALS, seals);
  close(file);
  return is_protected;
}

bool beacon_light(struct beacon *beacon) {
  struct rlimit limit;
  pthread_mutexattr_t kind;
  mp_move = memmove;
  mp_fill = memset;
  errno = EFBIG;
  if (getrlimit(RLIMIT_FSIZE, &limit) || limit.rlim_cur < MP_LEDGER_CAPACITY)
    return false;
  pthread_mutexattr_init(&kind);
  pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
  pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
  const int file = beacon->file = memfd_create("memprof beacon", MFD_CLOEXEC | MFD_ALLOW_SEALING);
  struct mp_beacon *page =
      file < 0 || ftruncate(file, MP_PAGE_SIZE)
          ? MAP_FAILED
          : mmap(NULL, MP_PAGE_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (page == MAP_FAILED || !protect(beacon) || pthread_mutex_init(&page->mutex, &kind) ||
      pthread_mutex_lock(&page->mutex))
    return false;
  beacon->page = page;
  beacon_beat(beacon);
  return beacon->is_lit = true;
}

void beacon_put_out(struct beacon *beacon) {
  if (beacon->is_lit)
    pthread_mutex_unlock(&beacon->page->mutex);
  beacon->is_lit = false;
}

const char *beacon_failure(void) {
  return errno == EFBIG ? "`ulimit -f` is under 4 GiB" : g_strerror(errno);
}

void beacon_beat(struct beacon *beacon) {
  MP_STORE(beacon->page->heartbeat, (uint64_t)g_get_real_time() / 1000);
}

// Pairs with the addition in beacon_ring().
uint32_t beacon_ring_count(const struct beacon *beacon) {
  return MP_ACQUIRE(beacon->page->doorbell);
}

void beacon_await_ring(struct beacon *beacon, uint32_t count, gint64 timeout) {
  if (timeout > 0)
    syscall(SYS_futex, &beacon->page->doorbell, FUTEX_WAIT, count,
            &(struct timespec){timeout / G_USEC_PER_SEC, timeout % G_USEC_PER_SEC * 1000});
}

void beacon_ring(struct beacon *beacon) {
  __atomic_fetch_add(&beacon->page->doorbell, 1, __ATOMIC_RELEASE);
  syscall(SYS_futex, &beacon->page->doorbell, FUTEX_WAKE, 1, NULL);
}

static bool send_plan(int socket, const struct mp_plan *plan, union mp_handover *control) {
  struct iovec contents = plan ? (struct iovec){(void *)plan, sizeof *plan} : (struct iovec){"", 1};
  const struct msghdr message = {.msg_iov = &contents,
                                 .msg_iovlen = 1,
                                 .msg_control = control,
                                 .msg_controllen = control ? sizeof *control : 0};
  return sendmsg(socket, &message, MSG_NOSIGNAL | MSG_DONTWAIT) > 0;
}

bool hand_over(int socket, const struct held_ledger *ledger, const struct beacon *beacon,
               const struct mp_plan *plan) {
  union mp_handover control = {.header = {sizeof control, SOL_SOCKET, SCM_RIGHTS}};
  control.descriptors[0] = ledger->descriptor;
  control.descriptors[1] = beacon->file;
  return send_plan(socket, plan, &control);
}

bool hand_over_plan(int socket, const struct mp_plan *plan) {
  return send_plan(socket, plan, NULL);
}
