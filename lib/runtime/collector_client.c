#include "runtime/collector_client.h"

#include "base/bytes.h"
#include "base/print.h"
#include "os/clock.h"
#include "os/mapping.h"
#include "os/process.h"
#include "os/system_call.h"
#include "recorder/thread.h"
#include "runtime/helper_process.h"
#include "runtime/options.h"
#include "runtime/output.h"
#include "runtime/writer.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>

// Milliseconds. The timeouts bound the wait for a collector that is running but busy.
enum {
  POLL_TIMEOUT = 1000,
  DUMP_TIMEOUT = 5000,
  FILE_TIMEOUT = 120 * 1000,
  SCAN_TIMEOUT = 3600 * 1000, // A billion blocks take minutes, and more on a slow disk.
  // With no heartbeat for this long, the collector counts as stopped.
  LONGEST_SILENCE = 5 * MP_HEARTBEAT_MILLISECONDS,
  TIME_TO_RESUME = 40, // Grace for a collector that was stopped together with this process.
  // A lost wake-up is repeated after at most this time, or a quarter of the wait so far. Hundreds
  // of processes may wait for a busy collector, and their wake-ups would slow it down further.
  USUAL_SLEEP = 20,
  LONGEST_SLEEP = MP_HEARTBEAT_MILLISECONDS,
};

static struct {
  uint64_t user, filters, name, key;
  char prefix[PATH_MAX]; // Empty if there is no collector.
} collector;
static const struct mp_liveness_page *liveness_page;
static uint64_t stopped_heartbeat; // The heartbeat at which the collector was found stopped.
static void *granule;
static struct mp_detour_plan *wanted_plan;

static uint64_t take_number(const char **text) {
  uint64_t number = mp_text_read_decimal(text);
  *text += **text == '.';
  return number;
}

void mp_collector_find(void) {
  const char *text = getauxval(AT_SECURE) ? NULL : mp_process_variable(MP_COLLECTOR_VARIABLE);
  if (!text)
    return;
  collector.user = take_number(&text);
  collector.filters = take_number(&text);
  collector.name = take_number(&text);
  collector.key = take_number(&text);
  // Before Linux 5.9 the kernel reports only whether there is a filter.
  if (mp_process_status("Seccomp") &&
      (mp_process_status("Seccomp_filters") ?: 1) > collector.filters)
    mp_sandbox_add_unknown();
  else
    mp_append(collector.prefix, sizeof collector.prefix, "%s", text);
}

bool mp_collector_writes_to(const char *prefix) {
  const char *infix = *collector.prefix ? mp_text_after(prefix, collector.prefix) : NULL;
  return infix && !*mp_text_find(infix, '/');
}

// The load pairs with the store in liveness_page_close().
static bool is_open(void) {
  return liveness_page && MP_ACQUIRE(liveness_page->owner) & FUTEX_TID_MASK;
}

// Time is counted by adding up this thread's sleeps, because a clock would also run while the
// process and the collector are both stopped, as after Ctrl-Z.
struct waiting {
  uint64_t total, silence, heartbeat;
};

// Counts one sleep. Returns false once the heartbeat has not changed for too long.
static bool count_sleep(struct waiting *waiting, uint64_t sleep_time) {
  const uint64_t heartbeat = liveness_page ? MP_LOAD(liveness_page->heartbeat) : 0;
  waiting->total += sleep_time;
  waiting->silence = sleep_time + (heartbeat == waiting->heartbeat ? waiting->silence : 0);
  waiting->heartbeat = heartbeat;
  return waiting->silence < LONGEST_SILENCE;
}

bool mp_collector_is_running(void) { return MP_LOAD(granule) && is_open(); }

void mp_collector_leave(void) { MP_STORE(granule, NULL); }

// The peer could corrupt this process through the ledger, so it must be root, this process's user
// or the user named in the environment.
static bool is_trusted(long connection) {
  struct ucred peer = {.uid = (uid_t)-1};
  socklen_t size = sizeof peer;
  return !MP_SYSTEM(getsockopt, connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) &&
         (!peer.uid || peer.uid == collector.user || peer.uid == (uid_t)MP_SYSTEM(geteuid));
}

void mp_collector_want_plan(struct mp_detour_plan *plan) { wanted_plan = plan; }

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
  if (!mp_system_failed(start))
    mp_map_keep_unlocked((void *)start, size);
  return mp_system_failed(start) ? NULL : mp_map_adopt((void *)start, size);
}

static int take_handover(long connection, int flags) {
  int descriptors[2];
  const int error = receive(connection, descriptors, flags);
  if (!error &&
      (liveness_page = liveness_page ?: map_file(descriptors[1], MP_PAGE_SIZE, PROT_READ)))
    granule = map_file(descriptors[0], MP_LEDGER_GRANULE, PROT_READ | PROT_WRITE);
  MP_SYSTEM(close, descriptors[0]);
  MP_SYSTEM(close, descriptors[1]);
  return error;
}

static int take_plan(long connection, int flags) {
  struct iovec room = {wanted_plan, sizeof *wanted_plan};
  const long result =
      MP_SYSTEM(recvmsg, connection, (&(struct msghdr){.msg_iov = &room, .msg_iovlen = 1}), flags);
  return result < 0 ? (int)-result : result ? 0 : ECONNREFUSED;
}

// Waits for a message, and returns the result of `take`, or ETIMEDOUT if the collector is stopped.
static int await_message(long connection, int (*take)(long connection, int flags)) {
  struct waiting waiting = {0};
  int error;
  while ((error = take(connection, 0)) == EAGAIN || error == EINTR) {
    if (count_sleep(&waiting, error == EAGAIN ? LONGEST_SLEEP : 1) && waiting.total < FILE_TIMEOUT)
      continue;
    MP_SYSTEM(sendto, connection, "", 1, MSG_NOSIGNAL | MSG_DONTWAIT, NULL, 0);
    MP_SYSTEM(shutdown, connection, SHUT_RD);
    return take(connection, MSG_DONTWAIT) ? ETIMEDOUT : 0;
  }
  return error;
}

static bool connect_to_collector(long connection) {
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  mp_append(address.sun_path + 1, sizeof address.sun_path - 1, MP_COLLECTOR_SOCKET, collector.name);
  long result;
  do
    result = MP_SYSTEM(connect, connection, &address,
                       offsetof(struct sockaddr_un, sun_path) + 1 +
                           mp_text_length(address.sun_path + 1));
  while (result == -EINTR);
  return !result;
}

// Makes later processes fail to connect at once, instead of each waiting for a stopped collector. A
// connection stays in the backlog until it is accepted, even after it is closed.
static void fill_backlog(void) {
  bool has_room = true;
  for (int count = 0; has_room && count < MP_COLLECTOR_BACKLOG; count++) {
    const long connection =
        MP_SYSTEM(socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (connection < 0)
      return;
    has_room = connect_to_collector(connection);
    MP_SYSTEM(close, connection);
  }
}

static int fetch(bool is_for_parent) {
  const long connection = MP_SYSTEM(socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
  if (connection < 0)
    return (int)-connection;
  // With a full backlog, connecting fails after one timer tick.
  const struct timeval sleep_time = {0, LONGEST_SLEEP * 1000L}, tick = {0, 1};
  const struct mp_greeting greeting = {collector.key, MP_GREETING_VERSION, is_for_parent,
                                       !!wanted_plan};
  int error = ECONNREFUSED;
  if (!MP_SYSTEM(setsockopt, connection, SOL_SOCKET, SO_RCVTIMEO, &sleep_time, sizeof sleep_time) &&
      !MP_SYSTEM(setsockopt, connection, SOL_SOCKET, SO_SNDTIMEO, &tick, sizeof tick) &&
      connect_to_collector(connection) && is_trusted(connection) &&
      MP_SYSTEM(sendto, connection, &greeting, sizeof greeting, MSG_NOSIGNAL, NULL, 0) > 0)
    error = await_message(connection, take_handover);
  if (!error && wanted_plan)
    error = await_message(connection, take_plan);
  MP_SYSTEM(close, connection);
  if (error == ETIMEDOUT)
    fill_backlog();
  return error;
}

static int fetch_for_parent(void) { return fetch(true); }

void *mp_collector_fetch_ledger(const char *prefix, const char **infix) {
  granule = NULL;
  *infix = mp_text_after(prefix, collector.prefix);
  if (!mp_collector_writes_to(prefix) || (liveness_page && !is_open()) ||
      !mp_sandbox_allows(SYS_mremap, NULL)) {
    wanted_plan = NULL;
    return NULL;
  }
  struct mp_helper helper;
  if (fetch(false) == EMFILE)
    mp_helper_retry(&helper, fetch_for_parent);
  wanted_plan = NULL;
  return granule;
}

// The tool is tracing this thread, and sends the message before socketpair() returns.
void *mp_collector_receive_ledger(void) {
  int ends[2];
  if (MP_SYSTEM(socketpair, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
    return NULL;
  take_handover(ends[0], MSG_DONTWAIT);
  MP_SYSTEM(close, ends[0]);
  MP_SYSTEM(close, ends[1]);
  return granule;
}

static void wake_collector(void) { MP_SYSTEM(futex, &liveness_page->wake_count, FUTEX_WAKE, 1); }

static uint32_t next_sleep(uint32_t last, const struct waiting *waiting) {
  return (uint32_t)mp_min(mp_min(2 * last, LONGEST_SLEEP), mp_max(waiting->total / 4, USUAL_SLEEP));
}

static bool is_long_ago(uint64_t heartbeat) {
  return mp_excess(mp_clock_date() / 1000000, heartbeat) >= LONGEST_SILENCE;
}

// Waits until the collector has stored `asked` in `*answer`. Returns false if it has gone, is
// stopped or takes more than `timeout` milliseconds. The load pairs with the collector's releasing
// store.
static bool await(const uint32_t *answer, uint32_t asked, uint64_t timeout) {
  struct waiting waiting = {0};
  for (uint32_t seen, sleep_time = 1; (seen = MP_ACQUIRE(*answer)) != asked;
       sleep_time = next_sleep(sleep_time, &waiting)) {
    if (!is_open() || waiting.total >= timeout ||
        MP_LOAD(liveness_page->heartbeat) == MP_LOAD(stopped_heartbeat))
      return false;
    wake_collector();
    if (MP_SYSTEM(futex, answer, FUTEX_WAIT, seen,
                  (&(struct timespec){0, sleep_time * 1000000L})) == -ENOSYS)
      return false;
    if (!count_sleep(&waiting, sleep_time) ||
        (waiting.silence >= TIME_TO_RESUME && is_long_ago(waiting.heartbeat)))
      MP_STORE(stopped_heartbeat, waiting.heartbeat);
  }
  return true;
}

// A collector that is writing this process's profile may not answer for long, so the wait is short.
static uint64_t timeout_at_dump(const struct mp_requests *requests) {
  return MP_LOAD(requests->is_busy) == MP_BUSY ? POLL_TIMEOUT : DUMP_TIMEOUT;
}

// Returns once the collector has polled, or at once if it is busy or behind with an earlier poll.
// This thread increments `polls_asked` and then reads `is_busy`. The collector sets `is_busy` and
// then reads `polls_asked`. So a poll that is waited for is answered before the slow write begins.
static void ask_for_poll(struct mp_ledger *ledger, enum mp_rss_trigger trigger) {
  struct mp_requests *requests = &ledger->view.header->requests;
  const bool is_late = MP_ACQUIRE(requests->polls_taken) != requests->polls_asked;
  requests->trigger = trigger;
  if (trigger == MP_RSS_DUMP)
    MP_STORE(requests->filters, 0);
  const uint32_t asked = __atomic_add_fetch(&requests->polls_asked, 1, __ATOMIC_SEQ_CST);
  if (trigger == MP_RSS_DUMP)
    await(&requests->polls_taken, asked, timeout_at_dump(requests));
  else if (!is_late && !__atomic_load_n(&requests->is_busy, __ATOMIC_SEQ_CST))
    await(&requests->polls_taken, asked, POLL_TIMEOUT);
}

bool mp_collector_scan(struct mp_requests *requests, const struct mp_scan_call *call) {
  if (!mp_collector_is_running())
    return false;
  MP_STORE(requests->scan_call, (uintptr_t)call);
  return await(&requests->scans_done, MP_FETCH_ADD(requests->scans_asked, 1) + 1, SCAN_TIMEOUT);
}

// The increment pairs with the load in answer_inspection() in the tool's collect/client.c.
void mp_collector_inspect(struct mp_inspection_requests *requests) {
  await(&requests->done, __atomic_add_fetch(&requests->asked, 1, __ATOMIC_RELEASE), SCAN_TIMEOUT);
}

// The increment pairs with the load in client_check_limit(). A collector that is behind with an
// earlier check is not waited for again.
static enum mp_limit_check ask_for_limit_check(struct mp_ledger *ledger, uint64_t coming,
                                               bool is_urgent) {
  struct mp_ledger_header *header = ledger->view.header;
  struct mp_limit_notice *notice = &header->limit_notice;
  if (MP_LOAD(header->requests.is_busy) && !is_urgent)
    return MP_CHECK_PUT_OFF;
  const bool is_late = MP_ACQUIRE(notice->checks_done) != notice->checks_asked;
  MP_STORE(notice->coming, coming);
  const uint32_t asked = MP_FETCH_ADD(notice->checks_asked, 1) + 1;
  return !is_late && await(&notice->checks_done, asked, DUMP_TIMEOUT) ? MP_CHECK_DONE
                                                                      : MP_CHECK_UNANSWERED;
}

bool mp_collector_suspects_filter(const struct mp_requests *requests) {
  return mp_collector_is_running() &&
         MP_LOAD(requests->filters) - 1 > collector.filters + mp_sandbox_filter_count();
}

// Returns false if the collector has gone, or has not copied the figures for a file that is wanted.
static bool send_request(struct mp_requests *requests, bool wants_file) {
  requests->wants_file = wants_file;
  const uint32_t asked = MP_FETCH_ADD(requests->asked, 1) + 1;
  if (await(&requests->gathered, asked, wants_file ? FILE_TIMEOUT : timeout_at_dump(requests)))
    return true;
  // Pairs with client_is_abandoned(), so the collector knows that the process may have moved on.
  __atomic_store_n(&requests->abandoned, asked, __ATOMIC_SEQ_CST);
  return !wants_file && is_open();
}

// A process that continues waits for its file. For a process that is ending, the collector only
// polls the RSS a last time now, and writes the file after the end.
static bool ask_to_write(struct mp_dump *dump) {
  struct mp_requests *requests = &dump->ledger->view.header->requests;
  const bool wants_file = dump->kind.end == MEMPROF_END_NONE;
  if (dump->may_have_profile && !send_request(requests, wants_file))
    return false;
  mp_threads_resume();
  dump->error = !wants_file                                               ? 0
                : await(&requests->served, requests->asked, FILE_TIMEOUT) ? MP_LOAD(requests->error)
                                                                          : ETIMEDOUT;
  if (!dump->error && mp_options.verbosity > 0 && (wants_file || dump->ledger->has_recorded))
    mp_note("the profile is for %s", mp_output_name());
  return true;
}

static const struct mp_writer collector_writer = {.outlives_process = true,
                                                  .sees_children = true,
                                                  .poll_rss = ask_for_poll,
                                                  .check_limit = ask_for_limit_check,
                                                  .write = ask_to_write};

const struct mp_writer *mp_writer(void) {
#ifndef MP_IS_ATTACHED // That runtime never writes, so its link leaves out the code for it.
  if (!mp_collector_is_running())
    return &mp_process_writer;
#endif
  return &collector_writer;
}
