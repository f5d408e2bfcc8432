#include "live/beacon.h"

#include "common/bytes.h"
#include "ledger/holding.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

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
  pthread_mutex_t *mutex =
      file < 0 || ftruncate(file, MP_PAGE_SIZE)
          ? MAP_FAILED
          : mmap(NULL, MP_PAGE_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (mutex != MAP_FAILED &&
      !fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_FUTURE_WRITE | F_SEAL_SEAL) &&
      !pthread_mutex_init(mutex, &kind) && !pthread_mutex_lock(mutex))
    beacon->mutex = mutex;
  return beacon->mutex;
}

void beacon_put_out(struct beacon *beacon) {
  if (beacon->mutex)
    pthread_mutex_unlock(g_steal_pointer(&beacon->mutex));
}

const char *beacon_failure(void) {
  return errno == EFBIG ? "`ulimit -f` is under 4 GiB" : g_strerror(errno);
}

void hand_over(int socket, const struct held_ledger *ledger, const struct beacon *beacon,
               const struct mp_plan *plan) {
  union mp_handover control = {.header = {sizeof control, SOL_SOCKET, SCM_RIGHTS}};
  struct iovec contents = plan ? (struct iovec){(void *)plan, sizeof *plan} : (struct iovec){"", 1};
  control.descriptors[0] = ledger->descriptor;
  control.descriptors[1] = beacon->file;
  const struct msghdr message = {.msg_iov = &contents,
                                 .msg_iovlen = 1,
                                 .msg_control = &control,
                                 .msg_controllen = sizeof control};
  sendmsg(socket, &message, MSG_NOSIGNAL | MSG_DONTWAIT);
}
