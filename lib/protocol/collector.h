// How a process gets a ledger from the tool, which then holds it, and how the two talk.
//
// The variable MP_COLLECTOR_VARIABLE is UID.FILTERS.NAME.KEY.PREFIX: the tool's user, how many
// seccomp filters it has, its abstract socket, the number that admits a process, and where it
// writes. A process connects, sends a greeting, and gets a message with two descriptors: the
// ledger, and the beacon, which is a page that it can only read. If it wants a plan, a second
// message has that, or one byte if there is none. The one message for an attached process has its
// plan too.
//
// A request: the process raises `asked` and wakes the beacon's doorbell. The tool answers in
// `gathered` once it has read what it needs, and in `served` once that is written. A look is asked
// for in the same way, by counters of its own.
//
// A process stops waiting once the tool seems to be stopped. For a request, it says so in
// `abandoned`. For its ledger or plan, it sends a second message and shuts down its reading side,
// so that the tool's message either arrives or fails. It then fills the socket's backlog, so that
// later processes are refused at once until the tool runs again.
#pragma once

#include "ledger/layout.h"

#include <pthread.h>
#include <sys/socket.h>

#define MP_COLLECTOR_VARIABLE "MEMPROF_HOLDER"
#define MP_COLLECTOR_SOCKET "memprof-%lu"

enum { MP_COLLECTOR_BACKLOG = 1024, MP_HEARTBEAT_MILLISECONDS = 100 };

struct mp_liveness_page {
  // A robust mutex that the tool holds. The kernel clears `owner` when the tool has gone, so asking
  // takes no system call.
  union {
    uint32_t owner;
    pthread_mutex_t mutex;
  };
  // A futex that the tool's idle threads wait on. A process can wake it but not change it, so a
  // wake-up can be lost, and the process repeats it while it waits.
  uint32_t wake_count;
  uint64_t heartbeat; // When the tool last ran, in milliseconds since 1970. It orders nothing.
};

struct mp_greeting {
  uint64_t key;
  uint32_t version;
  uint16_t is_for_parent; // From a helper, which has descriptors to spare.
  uint16_t wants_plan;
};

#define MP_GREETING_VERSION ((uint32_t)sizeof(struct mp_ledger_header) << 8 | MP_LEDGER_VERSION)

union mp_handover {
  struct cmsghdr header;
  struct {
    char header_room[sizeof(struct cmsghdr)];
    int descriptors[2];
  };
};
