#include "runtime/holder.h"

#include "common/bytes.h"
#include "common/clock.h"
#include "common/mapping.h"
#include "common/print.h"
#include "common/process.h"
#include "common/system_call.h"
#include "runtime/helper_process.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>

// A tool that takes longer has been stopped.
enum { GREETING_SECONDS = 5, GLANCE_MILLISECONDS = 1000, FILE_MILLISECONDS = 120 * 1000 };

static struct {
  uint64_t user, filters, name, key;
  char prefix[PATH_MAX]; // Empty if there is no tool.
} tool;
static const uint32_t *beacon;
static void *granule;
static struct mp_plan *wanted_plan;

static uint64_t take_number(const char **text) {
  uint64_t number = mp_text_read_decimal(text);
  *text += **text == '.';
  return number;
}

void mp_holder_look_for(void) {
  const char *text = getauxval(AT_SECURE) ? NULL : mp_process_variable(MP_HOLDER_VARIABLE);
  if (!text)
    return;
  tool.user = take_number(&text);
  tool.filters = take_number(&text);
  tool.name = take_number(&text);
  tool.key = take_number(&text);
  if (mp_process_status("Seccomp_filters") > tool.filters)
    mp_sandbox_add_unknown();
  else
    mp_append(tool.prefix, sizeof tool.prefix, "%s", text);
}

static bool is_lit(void) { return beacon && MP_ACQUIRE(*beacon) & FUTEX_TID_MASK; }

bool mp_holder_is_there(void) { return MP_LOAD(granule) && is_lit(); }

void mp_holder_leave(void) { MP_STORE(granule, NULL); }

// Whoever makes a ledger can corrupt the process through it.
static bool is_trusted(long connection) {
  struct ucred peer = {.uid = (uid_t)-1};
  socklen_t size = sizeof peer;
  return !MP_SYSTEM(getsockopt, connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) &&
         (!peer.uid || peer.uid == tool.user || peer.uid == (uid_t)MP_SYSTEM(geteuid));
}

void mp_holder_want_plan(struct mp_plan *plan) { wanted_plan = plan; }

static int receive(long connection, int descriptors[2], int flags) {
  char byte;
  union mp_handover control = {.descriptors = {-1, -1}};
  struct iovec room =
      wanted_plan ? (struct iovec){wanted_plan, sizeof *wanted_plan} : (struct iovec){&byte, 1};
  struct msghdr message = {
      .msg_iov = &room, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
  const long result = MP_SYSTEM(recvmsg, connection, &message, MSG_CMSG_CLOEXEC | flags);
  descriptors[0] = control.descriptors[0];
  descriptors[1] = control.descriptors[1];
  return result < 0                       ? (int)-result
         : message.msg_flags & MSG_CTRUNC ? EMFILE
         : result                         ? 0
                                          : ECONNREFUSED;
}

static void *map_file(int descriptor, size_t size, int protection) {
  const long start = MP_SYSTEM(mmap, NULL, size, protection, MAP_SHARED, descriptor, 0);
  if (!mp_system_failed(start) && mp_map_is_future_locked())
    MP_SYSTEM(munlock, start, size);
  return mp_system_failed(start) ? NULL : mp_map_adopt((void *)start, size);
}

static int take_handover(long connection, int flags) {
  int descriptors[2];
  const int error = receive(connection, descriptors, flags);
  if (!error && (beacon = beacon ?: map_file(descriptors[1], MP_PAGE_SIZE, PROT_READ)))
    granule = map_file(descriptors[0], MP_LEDGER_GRANULE, PROT_READ | PROT_WRITE);
  MP_SYSTEM(close, descriptors[0]);
  MP_SYSTEM(close, descriptors[1]);
  return error;
}

static int fetch(bool is_for_parent) {
  const long connection = MP_SYSTEM(socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
  if (connection < 0)
    return (int)-connection;
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  mp_append(address.sun_path + 1, sizeof address.sun_path - 1, MP_HOLDER_SOCKET, tool.name);
  const struct timeval patience = {GREETING_SECONDS, 0};
  const struct mp_greeting greeting = {tool.key, MP_GREETING_VERSION, is_for_parent, !!wanted_plan};
  int error = ECONNREFUSED;
  if (!MP_SYSTEM(setsockopt, connection, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) &&
      !MP_SYSTEM(setsockopt, connection, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) &&
      !MP_SYSTEM(connect, connection, &address,
                 offsetof(struct sockaddr_un, sun_path) + 1 +
                     mp_text_length(address.sun_path + 1)) &&
      is_trusted(connection) &&
      MP_SYSTEM(sendto, connection, &greeting, sizeof greeting, MSG_NOSIGNAL, NULL, 0) > 0)
    error = take_handover(connection, 0);
  MP_SYSTEM(close, connection);
  return error;
}

static int fetch_in_helper(void *unused) {
  (void)unused;
  mp_helper_close_descriptors();
  return fetch(true);
}

void *mp_holder_fetch_ledger(const char *prefix, const char **infix) {
  granule = NULL;
  *infix = *tool.prefix ? mp_text_after(prefix, tool.prefix) : NULL;
  if (!*infix || *mp_text_find(*infix, '/') || (beacon && !is_lit()) ||
      !mp_sandbox_allows(SYS_mremap, NULL)) {
    wanted_plan = NULL;
    return NULL;
  }
  struct mp_helper helper;
  if (fetch(false) == EMFILE && mp_helper_start(&helper, fetch_in_helper, NULL))
    mp_helper_finish(&helper);
  wanted_plan = NULL;
  return granule;
}

// The tool is tracing this thread, and has sent the message by the time that the pair is made.
void *mp_holder_receive_ledger(void) {
  int ends[2];
  if (MP_SYSTEM(socketpair, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
    return NULL;
  take_handover(ends[0], MSG_DONTWAIT);
  MP_SYSTEM(close, ends[0]);
  MP_SYSTEM(close, ends[1]);
  return granule;
}

static bool await(const uint32_t *answer, uint32_t asked, uint64_t patience) {
  const struct timespec nap = {0, 20L * 1000 * 1000};
  const uint64_t deadline = mp_clock_read() + patience;
  for (uint32_t seen; (seen = MP_ACQUIRE(*answer)) != asked;)
    if (!is_lit() || mp_clock_read() > deadline ||
        MP_SYSTEM(futex, answer, FUTEX_WAIT, seen, &nap) == -ENOSYS)
      return false;
  return true;
}

static void ring(struct mp_requests *requests) {
  MP_FETCH_ADD(requests->doorbell, 1);
  MP_SYSTEM(futex, &requests->doorbell, FUTEX_WAKE, 1);
}

// The tool says that it is busy and then answers what was asked; this is the reverse.
void mp_holder_ask_for_look(struct mp_requests *requests, enum mp_occasion occasion) {
  const bool is_late = MP_ACQUIRE(requests->looks_taken) != requests->looks_asked;
  requests->occasion = occasion;
  if (occasion == MP_AT_DUMP)
    MP_STORE(requests->filters, 0);
  const uint32_t asked = __atomic_add_fetch(&requests->looks_asked, 1, __ATOMIC_SEQ_CST);
  ring(requests);
  if (occasion == MP_AT_DUMP ||
      (!is_late && !__atomic_load_n(&requests->is_busy, __ATOMIC_SEQ_CST)))
    await(&requests->looks_taken, asked, GLANCE_MILLISECONDS);
}

bool mp_holder_suspects_filter(const struct mp_requests *requests) {
  return mp_holder_is_there() &&
         MP_LOAD(requests->filters) - 1 > tool.filters + mp_sandbox_filter_count();
}

bool mp_holder_ask(struct mp_requests *requests, bool wants_file) {
  requests->wants_file = wants_file;
  const uint32_t asked = MP_FETCH_ADD(requests->asked, 1) + 1;
  ring(requests);
  return await(&requests->gathered, asked, wants_file ? FILE_MILLISECONDS : GLANCE_MILLISECONDS) ||
         (!wants_file && is_lit());
}

bool mp_holder_await_file(struct mp_requests *requests) {
  return await(&requests->served, requests->asked, FILE_MILLISECONDS);
}
